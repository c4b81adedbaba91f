tickd_sources = files(
  'config.c',
  'main.c',
  'process.c',
  'requests.c',
  'roles.c',
  'settings.c',
  'site.c',
  'supervisor.c',
)
