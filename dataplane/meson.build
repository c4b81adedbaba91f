dataplane_needs = [tp]
dataplane_sources = files(
  'market.c',
  'market_record.c',
  'market_taq.c',
)

dataplane_library = static_library('dataplane', dataplane_sources, dependencies: dataplane_needs)
dataplane = declare_dependency(link_with: dataplane_library, dependencies: dataplane_needs)
