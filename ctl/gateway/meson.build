ctl_needs += [dependency('libevent_core'), dependency('libevent_pthreads')]
ctl_sources += files(
  'client.c',
  'gateway.c',
  'operator.c',
  'tick_functions.c',
  'tick_publish.c',
)
