tickctl_sources = files(
  'command.c',
  'main.c',
)
