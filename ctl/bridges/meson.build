ctl_needs += dependency('libmosquitto')
ctl_sources += files(
  'broker.c',
  'inbox.c',
  'json_cell.c',
  'json_in.c',
  'json_out.c',
  'mqtt.c',
  'publish.c',
  'receipts.c',
  'session_file.c',
  'subscribe.c',
  'topic.c',
)
