# Sets `boost_mpi`. It is a compiled library that works only with the MPI that it was built with, and
# Debian's is built with Open MPI. With another MPI it either fails to link or, which is worse, brings
# its own MPI into the program. The probe finds both.

way_on = 'Set BOOST_ROOT to a Boost that was built with this MPI, as "Boost.MPI" in docs/installing.md describes'

# As a system dependency it would put -isystem/usr/include into ganglion.pc, which breaks GCC's headers.
boost_mpi = dependency('boost', modules: ['mpi', 'serialization'], required: false)
if not boost_mpi.found()
  error('Ganglion needs Boost.MPI, which on Debian is libboost-mpi-dev.', way_on)
endif

# Meson tells the programs that it builds where their libraries are, but does not tell a probe.
probe_folders = [mpi.get_variable(pkgconfig: 'libdir', default_value: '')]
boost_root = run_command('printenv', 'BOOST_ROOT', check: false).stdout().strip()
if boost_root != ''
  probe_folders += [boost_root / 'lib', boost_root / 'lib64']
endif
probe_args = mpi_args
foreach folder : probe_folders
  probe_args += folder != '' ? '-Wl,-rpath,' + folder : []
endforeach

probe = {'args': probe_args, 'dependencies': [boost_mpi, mpi, dl], 'name': 'Boost.MPI with this MPI'}
if meson.can_run_host_binaries()
  probed = cpp.run(files('probe.cpp'), kwargs: probe)
  links = probed.compiled()
  has_run = links and probed.returncode() == 0
else
  links = cpp.links(files('probe.cpp'), kwargs: probe)
  has_run = false
endif

if not links
  error('Boost.MPI does not link with this MPI, and so was built with another.', way_on)
elif not has_run
  warning(
    'A program with Boost.MPI could not be run here, so it may bring a second MPI.',
    'Check that ldd lists only one MPI library for the program ganglion',
  )
elif probed.stdout().strip().contains('\n')
  error('Boost.MPI brings a second MPI: a program loads', ' and '.join(probed.stdout().strip().split('\n')) + '.', way_on)
endif
summary('Boost.MPI', boost_mpi.version() + (boost_root != '' ? ' from ' + boost_root : ''))
