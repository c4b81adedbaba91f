ctl_needs = [dataplane]
ctl_sources = files(
  'kdb_client.c',
  'writer/after_merge.c',
  'writer/bulk_load.c',
  'writer/merger.c',
  'writer/status.c',
  'writer/writer.c',
)
subdir('gateway')

ctl_library = static_library('ctl', ctl_sources, dependencies: ctl_needs)
ctl = declare_dependency(link_with: ctl_library, dependencies: ctl_needs)

subdir('tickctl')
