modules = [
  'base',
  'cart_lc',
  'climbing',
  'direct',
  'gradient',
  'hhcart',
  'lda',
  'logistic',
  'oc1',
  'random_projection',
  'smooth',
  'support',
]
package = 'otree/_kernels/directions'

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
