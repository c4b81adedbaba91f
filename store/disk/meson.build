store_needs += [
  dependency('libdeflate'),
  dependency('liblz4'),
  dependency('libzstd'),
  cc.find_library('snappy'),
]
store_sources += files(
  'column_reader.c',
  'column_writer.c',
  'enumeration.c',
  'file_image.c',
  'file_stream.c',
  'lazy_blocks.c',
  'spill.c',
)
