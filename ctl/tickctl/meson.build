tickctl_sources = files(
  'clients.c',
  'command.c',
  'generator_flags.c',
  'kill.c',
  'main.c',
)
