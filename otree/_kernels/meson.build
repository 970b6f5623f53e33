cc = meson.get_compiler('c')

# A compiler that fused multiply-adds at will would make sums differ between builds.
# -fopenmp-simd reads the vectorisation hints in simd.c and needs no OpenMP runtime.
# No kernel reads the floating-point flags, so a choice between two values needs no branch.
# clang warns of each hint that it does not follow, though the loop is correct without it.
c_args = cc.get_supported_arguments(
  '-ffp-contract=off', '-fopenmp-simd', '-fno-math-errno', '-fno-trapping-math',
  '-Wno-pass-failed',
)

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
  '-Xbinding=False',
  '-Xemit_code_comments=False',
  '--shared=otree._kernels._shared',
]
libm = cc.find_library('m', required: false)

# Cython's memoryview support and the vector loops are compiled once, not for every module.
cython = find_program(meson.get_compiler('cython').cmd_array()[0])
shared = custom_target(
  output: '_shared.c',
  command: [cython, '-3', '--generate-shared=@OUTPUT@'],
)
py.extension_module('_shared', shared, install: true, subdir: 'otree/_kernels')
simd = static_library(
  'simd',
  ['simd.c', 'gram.c', 'buckets.c', 'boosting/loops.c'],
  c_args: c_args,
  dependencies: [py.dependency(), libm],
  gnu_symbol_visibility: 'hidden',
)

# A module joins the .pxi files that it includes, because each module costs seconds to compile,
# however short it is. The largest come first, so that no core waits for them at the end.
modules = [
  'growing', 'moments', 'boosting', 'scorecard', 'criteria', 'data', 'predict', 'common', 'pruning',
]
foreach name : modules
  py.extension_module(
    name,
    name + '.pyx',
    c_args: c_args,
    cython_args: cython_args,
    include_directories: '.',
    link_with: simd,
    dependencies: libm,
    install: true,
    subdir: 'otree/_kernels',
  )
endforeach
