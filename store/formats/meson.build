store_needs += dependency('libzstd')
store_sources += files(
  'atom_text.c',
  'csv_field.c',
  'csv_write.c',
  'ipc_decode.c',
  'ipc_encode.c',
  'ipc_frame.c',
  'list_text.c',
  'output.c',
  'parquet.c',
  'parquet_chunk.c',
  'parquet_encoding.c',
  'print_console.c',
  'print_literal.c',
  'print_parquet.c',
  'print_rows.c',
)
