store_sources += files(
  'aggregates.c',
  'atomic.c',
  'blocks.c',
  'convert.c',
  'grouper.c',
  'groups.c',
  'operator_loops.c',
  'operators.c',
  'running.c',
  'search.c',
  'sort.c',
  'statistics.c',
)
