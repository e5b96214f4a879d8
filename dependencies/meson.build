# Sets `mpi`, `mpi_args` and `hdf5`. On a cluster, the modules that the user has loaded must win over
# the distribution's packages, which Meson's own search prefers. So each library is taken from the
# first of these places that works:
#
#   1. the compiler itself, such as CXX=mpicxx or Cray's CC
#   2. a compiler wrapper on PATH that is not the distribution's
#   3. a pkg-config file in PKG_CONFIG_PATH
#   4. the distribution's pkg-config files, and then its compiler wrappers

searches = {
  'MPI': {
    'wrappers': ['mpicc', 'mpicxx', 'mpic++'],
    'show': ['-show'],
    'packages': ['ompi-c', 'mpich', 'mvapich2', 'impi'],
    'example': 'libopenmpi-dev',
    'probe': '''
      #define OMPI_SKIP_MPICXX
      #define MPICH_SKIP_MPICXX
      #include <mpi.h>
      int main() { return MPI_Init(nullptr, nullptr); }''',
  },
  'parallel HDF5': {
    'wrappers': ['h5pcc', 'h5cc'],
    'show': ['-show', '-shlib'],
    'packages': ['hdf5-openmpi', 'hdf5-mpich', 'hdf5'],
    'example': 'libhdf5-openmpi-dev',
    # A serial HDF5 lacks this function.
    'probe': '''
      #define OMPI_SKIP_MPICXX
      #define MPICH_SKIP_MPICXX
      #include <hdf5.h>
      int main() { return H5Pset_fapl_mpio(0, MPI_COMM_WORLD, MPI_INFO_NULL); }''',
  },
}

chosen = []
from_distribution = []
foreach library : ['MPI', 'parallel HDF5']
  search = searches[library]
  users_places = [['compiler', '']]
  distributions_places = []
  foreach name : search['packages']
    distributions_places += [['pkg-config', name]]
  endforeach
  foreach name : search['wrappers']
    wrapper = find_program(name, required: false)
    if wrapper.found() and fs.parent(wrapper.full_path()) in ['/usr/bin', '/bin']
      distributions_places += [['wrapper', wrapper.full_path()]]
    elif wrapper.found()
      users_places += [['wrapper', wrapper.full_path()]]
    endif
  endforeach
  foreach folder : get_option('pkg_config_path')
    foreach name : search['packages']
      if fs.exists(folder / name + '.pc')
        users_places += [['pkg-config', name]]
      endif
    endforeach
  endforeach

  works = false
  foreach place : users_places + distributions_places
    if place[0] == 'pkg-config'
      # Meson treats the name hdf5 specially, and asks for a C compiler unless told the language.
      language = place[1] == 'hdf5' ? {'language': 'cpp'} : {}
      candidate = dependency(place[1], method: 'pkg-config', required: false, kwargs: language)
    elif place[0] == 'wrapper'
      compile_words = []
      link_words = []
      shown = run_command(place[1], search['show'], check: false).stdout()
      foreach word : shown.replace('"', '').split()
        if word.startswith('-I')
          compile_words += word
        elif word.startswith('-L')
          link_words += [word, '-Wl,-rpath,' + word.substring(2)]
        elif word.startswith('-l') or word.endswith('.a') or word.endswith('.so')
          link_words += word
        endif
      endforeach
      candidate = declare_dependency(compile_args: compile_words, link_args: link_words)
    else
      candidate = declare_dependency()
    endif
    origin = ' '.join(place).strip()
    works = candidate.found() and cpp.links(
      search['probe'],
      dependencies: [candidate, chosen],
      name: '@0@ from @1@'.format(library, origin),
    )
    if works
      chosen += candidate
      from_distribution += place not in users_places
      summary(library, origin)
      break
    elif place in users_places and place[0] != 'compiler'
      warning('@0@ does not give a working @1@, and is passed over'.format(origin, library))
    endif
  endforeach
  if not works
    error('Ganglion needs @0@: load its module, or on Debian install @1@'.format(library, search['example']))
  endif
endforeach

if from_distribution[0] != from_distribution[1]
  warning(
    'Only one of MPI and HDF5 comes from the distribution. HDF5 must have been built with this MPI,',
    'or the program will crash: load the modules of both',
  )
endif
mpi = chosen[0]
hdf5 = chosen[1]

# Without this flag, mpi.h pulls in the old C++ bindings. Open MPI's is empty, as Boost.MPI defines it.
is_open_mpi = cpp.get_define('OPEN_MPI', prefix: '#include <mpi.h>', dependencies: mpi) != ''
mpi_args = [is_open_mpi ? '-DOMPI_SKIP_MPICXX=' : '-DMPICH_SKIP_MPICXX']
