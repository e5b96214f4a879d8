python = import('python').find_installation(pure: false)
python.extension_module(
  '_core',
  binding_sources,
  link_with: results,
  dependencies: [internal_dep, python.dependency(), dependency('pybind11', include_type: 'system')],
  override_options: as_one_unit + ['optimization=1'],
  subdir: 'ganglion',
  install: true,
)

# `ganglion` imports `ganglion_tools`, so both are installed.
foreach package : ['ganglion', 'ganglion_tools']
  install_subdir(
    meson.project_source_root() / 'tools/python' / package,
    install_dir: python.get_install_dir(),
    exclude_files: 'meson.build',
    exclude_directories: ['__pycache__', 'autograd/__pycache__', 'language/__pycache__', 'pytorch/__pycache__'],
    install_tag: 'python-runtime',
  )
endforeach

# Links make this folder of the build the whole package, so that the tests can import it from there.
run_command('sh', '-c', 'ln -sfn "$0"/*.py "$0"/autograd "$1"', meson.current_source_dir(), meson.current_build_dir(), check: true)
