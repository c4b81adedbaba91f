# './dev bench NAME' runs perf/NAME.py if there is one, and otherwise the program NAME_bench.
foreach name : [
  'counters',
  'end_of_day',
  'ipc',
  'mqtt',
  'packing',
]
  executable(name + '_bench', name + '_bench.c', dependencies: ctl, build_by_default: false)
endforeach
foreach name : ['crowds', 'tickerplant']
  executable(name + '_bench', name + '_bench.c', 'client_rig.c', dependencies: ctl,
             build_by_default: false)
endforeach
executable('lines_bench', 'lines_bench.c', 'capture_rig.c', dependencies: [dataplane, dpdk],
           build_by_default: false)
executable('capture_bench', 'capture_bench.c', 'capture_rig.c', dependencies: [dataplane, dpdk],
           build_by_default: false)
executable('shapes_bench', 'shapes_bench.c', 'capture_rig.c', dependencies: [dataplane, dpdk],
           build_by_default: false)
executable('books_bench', 'books_bench.c', 'books_wire.c', 'capture_rig.c',
           dependencies: [dataplane, dpdk], build_by_default: false)
