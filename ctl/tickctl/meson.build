tickctl_sources = files(
  'backup.c',
  'clients.c',
  'command.c',
  'export.c',
  'generator_flags.c',
  'kill.c',
  'load_text.c',
  'main.c',
  'verify.c',
  'query.c',
  'query_prompt.c',
  'query_run.c',
)
