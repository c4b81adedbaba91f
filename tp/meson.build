tp_needs = [store]
tp_sources = files(
  'audit.c',
  'backup.c',
  'builder.c',
  'cursor.c',
  'day_log.c',
  'expiry.c',
  'feeder.c',
  'follower.c',
  'gaps.c',
  'journal.c',
  'ledger.c',
  'ledger_json.c',
  'link.c',
  'live.c',
  'plant.c',
  'publisher.c',
  'queues.c',
  'reader.c',
  'repair.c',
  'ring.c',
  'row_wire.c',
  'seek.c',
  'segment.c',
  'shard_task.c',
  'sieve.c',
  'subscription.c',
  'subscriptions.c',
  'update.c',
)

tp_library = static_library('tp', tp_sources, dependencies: tp_needs)
tp = declare_dependency(link_with: tp_library, dependencies: tp_needs)
