store_sources += files(
  'atom_text.c',
  'csv_field.c',
  'ipc_decode.c',
  'ipc_encode.c',
  'ipc_frame.c',
  'output.c',
  'print_console.c',
  'print_literal.c',
  'print_rows.c',
)
