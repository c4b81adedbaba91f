tickctl_sources = files(
  'command.c',
  'generator_flags.c',
  'main.c',
)
