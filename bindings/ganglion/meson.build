# This folder of the build is the whole package, so that the tests can import it from there.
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

modules = [
  '__init__.py',
  '_core.pyi',
  '_data.py',
  '_jobs.py',
  '_layers.py',
  '_network.py',
  '_ranks.py',
  '_results.py',
  'autograd/__init__.py',
  'autograd/collectives.py',
  'autograd/common.py',
  'autograd/operators.py',
  'autograd/reductions.py',
  'py.typed',
]
python.install_sources(modules, subdir: 'ganglion', preserve_path: true)

# Network.from_torch uses a private copy of ganglion_tools, which is a package of its own.
tools_package = meson.project_source_root() / 'tools/python/ganglion_tools'
install_subdir(
  tools_package,
  install_dir: python.get_install_dir() / 'ganglion/_tools',
  strip_directory: true,
  exclude_directories: ['__pycache__', 'language', 'pytorch/__pycache__'],
  install_tag: 'python-runtime',
)

links = {'_tools': tools_package}
foreach module : modules
  links += {module.split('/')[0]: meson.current_source_dir() / module.split('/')[0]}
endforeach
foreach name, target : links
  run_command('ln', '-sfn', target, meson.current_build_dir() / name, check: true)
endforeach
