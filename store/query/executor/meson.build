store_sources += files(
  'columns.c',
  'compile.c',
  'index.c',
  'program.c',
  'relation.c',
  'rows.c',
  'scan.c',
  'select.c',
  'source.c',
  'summary.c',
  'totals.c',
  'update.c',
)
