project('tickd', 'c', version: '0.3.0', meson_version: '>= 1.0',
        default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'optimization=2',
                          'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DTICKD_VERSION="@0@"'.format(meson.project_version()),
                      '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
                      language: 'c')
root = include_directories('.')

# Each layer is a library that sees only those before it.
subdir('base')
subdir('store')
subdir('tp')
subdir('dataplane')
subdir('ctl')

tickctl = executable('tickctl', tickctl_sources, dependencies: [ctl, dependency('libedit')],
                     install: true)
tickd = executable('tickd', tickd_sources, dependencies: ctl, install: true)
programs = [tickctl, tickd]

subdir('ctl/manual')
install_data('nic-config/mqtt.q', 'nic-config/mqtt.yaml',
             install_dir: get_option('datadir') / 'tickd/examples')
subdir('nic-config')
install_data('README.md', 'CHANGELOG.md', install_dir: get_option('datadir') / 'doc/tickd')
install_subdir('docs', install_dir: get_option('datadir') / 'doc/tickd')
install_data('examples/native_sender.c', install_dir: get_option('datadir') / 'tickd/examples')
executable('native_sender', 'examples/native_sender.c', build_by_default: false) # For the linter.

subdir('tests')
subdir('perf')
