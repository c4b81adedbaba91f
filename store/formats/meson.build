store_sources += files(
)
