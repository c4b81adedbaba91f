tp_needs = [store]
tp_sources = files(
)

tp_library = static_library('tp', tp_sources, dependencies: tp_needs)
tp = declare_dependency(link_with: tp_library, dependencies: tp_needs)
