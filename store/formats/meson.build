store_sources += files(
  'atom_text.c',
  'csv_field.c',
  'ipc_frame.c',
)
