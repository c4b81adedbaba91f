tp_needs = [store]
tp_sources = files(
  'audit.c',
  'backup.c',
  'builder.c',
  'cursor.c',
  'expiry.c',
  'feeder.c',
  'follower.c',
  'gaps.c',
  'journal.c',
  'ledger.c',
  'ledger_json.c',
  'live.c',
  'plant.c',
  'reader.c',
  'ring.c',
  'segment.c',
  'shard_task.c',
)

tp_library = static_library('tp', tp_sources, dependencies: tp_needs)
tp = declare_dependency(link_with: tp_library, dependencies: tp_needs)
