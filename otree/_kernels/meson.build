cc = meson.get_compiler('c')

# A compiler that fused multiply-adds at will would make sums differ between builds.
# -fopenmp-simd reads the vectorisation hints in simd.h and needs no OpenMP runtime.
c_args = cc.get_supported_arguments('-ffp-contract=off', '-fopenmp-simd', '-fno-math-errno')

checked = get_option('boundscheck') ? 'True' : 'False'
cython_args = [
  '-3',
  '-I', meson.project_source_root(),
  '-Xboundscheck=' + checked,
  '-Xinitializedcheck=' + checked,
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xautotestdict=False',
  '-Xauto_pickle=False',
  '--shared=otree._kernels._shared',
]
libm = cc.find_library('m', required: false)

# Cython's memoryview support, compiled once instead of into every module.
cython = find_program(meson.get_compiler('cython').cmd_array()[0])
shared = custom_target(
  output: '_shared.c',
  command: [cython, '-3', '--generate-shared=@OUTPUT@'],
)
py.extension_module('_shared', shared, install: true, subdir: 'otree/_kernels')

modules = [
  'builder',
  'grouping',
  'ledger',
  'linear',
  'moments',
  'pace',
  'partition',
  'predict',
  'prune',
  'refine',
  'sample',
  'search',
  'shortlist',
  'smoothing',
  'sorting',
  'split',
  'stepwise',
  'subset',
  'summary',
  'survey',
  'table',
  'threshold',
  'trend',
  'univariate',
  'workspace',
]
headers = include_directories('.')
package = 'otree/_kernels'

py.install_sources('__init__.py', subdir: package)
foreach name : modules
  py.install_sources(name + '.pyi', subdir: package)
  py.extension_module(
    name,
    name + '.pyx',
    c_args: c_args,
    cython_args: cython_args,
    include_directories: headers,
    dependencies: libm,
    install: true,
    subdir: package,
  )
endforeach

subdir('directions')
