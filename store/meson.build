store_needs = [base]
store_sources = files(
  'buffers.c',
  'calendar.c',
  'statement.c',
  'schema.c',
  'schema_parse.c',
  'symbols.c',
  'types.c',
  'value.c',
  'walk.c',
)
subdir('rdb')
subdir('disk')
subdir('formats')
subdir('query')

store_library = static_library('store', store_sources, dependencies: store_needs)
store = declare_dependency(link_with: store_library, dependencies: store_needs)
