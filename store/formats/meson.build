store_sources += files(
  'atom_text.c',
  'csv_field.c',
  'ipc_decode.c',
  'ipc_encode.c',
  'ipc_frame.c',
  'output.c',
)
