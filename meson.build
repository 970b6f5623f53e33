project(
  'otree-learn',
  'c', 'cython',
  meson_version: '>= 1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'otree',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: [
    '_kernels',
    '__pycache__',
    '_fitting/__pycache__',
    '_input/__pycache__',
    'datasets/__pycache__',
    'export/__pycache__',
    'multilabel/__pycache__',
    'stats/__pycache__',
  ],
)

subdir('otree/_kernels')
