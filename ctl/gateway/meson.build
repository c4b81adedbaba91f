ctl_sources += files(
)
