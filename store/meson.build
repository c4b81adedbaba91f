store_needs = [base]
store_sources = files(
  'buffers.c',
  'builtin_tables.c',
  'calendar.c',
  'like_rows.c',
  'overlap.c',
  'row_hash.c',
  'statement.c',
  'schema.c',
  'schema_parse.c',
  'symbols.c',
  'types.c',
  'value.c',
  'value_shapes.c',
  'walk.c',
)
subdir('rdb')
subdir('disk')
subdir('formats')
subdir('query')

# Vectorize loops, yet round floats the same way whichever instructions the CPU has.
store_args = ['-ftree-vectorize', '-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math']
store_library = static_library('store', store_sources, c_args: store_args, dependencies: store_needs)
store = declare_dependency(link_with: store_library, dependencies: store_needs)
