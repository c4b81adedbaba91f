prefix = get_option('prefix')
units = prefix / 'lib/systemd/system'
configure_file(input: 'tickd@.service.in', output: 'tickd@.service', install_dir: units,
               configuration: {'bindir': prefix / get_option('bindir'),
                               'datadir': prefix / get_option('datadir')})
configure_file(input: 'tickd-host.service.in', output: 'tickd-host.service', install_dir: units,
               configuration: {'bindir': prefix / get_option('bindir')})
install_data('run-tickd-hugepages.mount', install_dir: units)
install_data('tickd.sysusers', rename: 'tickd.conf', install_dir: prefix / 'lib/sysusers.d')
install_data('af_packet.conf', 'af_xdp.conf', 'mlx5.conf', 'vfio.conf',
             install_dir: get_option('datadir') / 'tickd/systemd')
install_data('main.yaml', install_dir: get_option('datadir') / 'tickd/examples')
install_data('50-tickd.conf', install_dir: prefix / 'lib/sysctl.d')
