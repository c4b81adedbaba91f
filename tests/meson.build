test_needs = [ctl, dependency('cmocka')]
test_args = [
  '-DBUILD_DIR="@0@"'.format(meson.project_build_root()),
  '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
  '-Wno-unused-parameter',
]
support = static_library('support', files(
  'support/answers.c',
  'support/fake_fs.c',
  'support/history.c',
  'support/model_plant.c',
  'support/sliced_table.c',
  'support/packets.c',
  'support/plant.c',
  'support/tops.c',
  'support/support.c',
), c_args: test_args, dependencies: test_needs, build_by_default: false)

foreach name : [
  'atom_text',
  'calendar',
  'capture',
  'config',
  'intake',
  'journal',
  'load',
  'native',
  'executor',
  'hdb_command',
  'hdb_merge',
  'hdb_read',
  'files',
  'gateway',
  'language',
  'ipc',
  'kill',
  'market',
  'part',
  'print',
  'query_command',
  'random_queries',
  'schema',
  'stored_queries',
  'text_read',
  'tier_queries',
  'tiers',
  'walk',
  'writer',
]
  test(name, executable(name + '_test', name + '_test.c', c_args: test_args, link_with: support,
                        dependencies: test_needs, build_by_default: false),
       depends: programs, timeout: 600)
endforeach
