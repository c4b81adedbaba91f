tickctl_sources = files(
  'clients.c',
  'command.c',
  'export.c',
  'generator_flags.c',
  'kill.c',
  'load_text.c',
  'main.c',
)
