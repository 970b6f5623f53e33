cc = meson.get_compiler('c')
fs = import('fs')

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
  ['simd.c', 'gram.c'],
  c_args: c_args,
  dependencies: [py.dependency(), libm],
  gnu_symbol_visibility: 'hidden',
)

# Every .pyx file below this folder is a module. No two may have the same name.
found = run_command(py, '-c', list_files, meson.current_source_dir(), '*.pyx', check: true)
foreach source : found.stdout().split()
  folder = fs.parent(source)
  py.extension_module(
    fs.stem(source),
    source,
    c_args: c_args,
    cython_args: cython_args,
    include_directories: '.',
    link_with: simd,
    dependencies: libm,
    install: true,
    subdir: folder == '.' ? 'otree/_kernels' : 'otree/_kernels' / folder,
  )
endforeach
