tickd_sources = files(
  'config.c',
  'config_keys.c',
  'derive.c',
  'listeners.c',
  'main.c',
  'process.c',
  'reload.c',
  'requests.c',
  'roles.c',
  'service.c',
  'site.c',
  'supervisor.c',
)
