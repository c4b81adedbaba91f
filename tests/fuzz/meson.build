fuzz_needs = [declare_dependency(link_with: dataplane_library), tp, dependency('cmocka')]
fuzz_targets = static_library('fuzz_targets', files(
  '../support/packets.c',
  '../support/sliced_table.c',
  '../support/support.c',
  '../support/tapes.c',
  'feeds.c',
  'fuzz.c',
  'libfuzzer.c',
  'packing.c',
  'readers.c',
  'stored.c',
  'texts.c',
  'wire.c',
), c_args: test_args, dependencies: fuzz_needs, build_by_default: false)

test('fuzz', executable('fuzz_test', 'fuzz_test.c', c_args: test_args, link_with: fuzz_targets,
                        dependencies: fuzz_needs, build_by_default: false), timeout: 600)

if cc.get_id() == 'clang'
  executable('fuzzer', link_whole: fuzz_targets,
             link_args: ['-fsanitize=fuzzer', '-Wl,--wrap=g_aligned_alloc0'],
             dependencies: fuzz_needs, build_by_default: false)
endif
