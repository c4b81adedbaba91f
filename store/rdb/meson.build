store_sources += files(
  'batch.c',
  'chunk.c',
  'interner.c',
  'rdb.c',
  'scatter.c',
  'shard.c',
  'view.c',
)
