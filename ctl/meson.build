ctl_needs = [dataplane, dependency('yaml-0.1')]
ctl_sources = files(
  'borrow.c',
  'engine/derived_status.c',
  'doctor/cores.c',
  'doctor/doctor.c',
  'doctor/memory.c',
  'doctor/ports.c',
  'doctor/system.c',
  'engine/engine.c',
  'engine/follow_kdb.c',
  'engine/follow_tickd.c',
  'engine/upstream.c',
  'engine/upstream_gaps.c',
  'gateways.c',
  'kdb_client.c',
  'kdb_feed.c',
  'metrics/definitions.c',
  'metrics/figures.c',
  'metrics/metrics.c',
  'metrics/trends.c',
  'line_status.c',
  'option.c',
  'sibling.c',
  'start_text.c',
  'status.c',
  'tickd/config.c',
  'tickd/config_keys.c',
  'tickd/settings.c',
  'tickd/settings_compare.c',
  'tls_client.c',
  'users.c',
  'writer/after_merge.c',
  'writer/announce.c',
  'writer/bulk_cut.c',
  'writer/bulk_load.c',
  'writer/bulk_sift.c',
  'writer/bulk_versions.c',
  'writer/merger.c',
  'writer/status.c',
  'writer/writer.c',
)
subdir('bridges')
subdir('gateway')
subdir('web')

ctl_library = static_library('ctl', ctl_sources, dependencies: ctl_needs)
ctl = declare_dependency(link_with: ctl_library, dependencies: ctl_needs)

subdir('tickctl')
subdir('tickd')
