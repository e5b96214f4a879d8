"""The build refuses a Boost.MPI that belongs to another MPI. Each test plants a Boost."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT

PROJECT = """project('choice', 'cpp')
cpp = meson.get_compiler('cpp')
mpi = dependency('ompi-c')
mpi_args = ['-DOMPI_SKIP_MPICXX']
dl = cpp.find_library('dl', required: false)
subdir('boost_mpi')
"""
CLASS = """namespace boost::mpi {
    enum comm_create_kind { comm_attach };
    struct communicator { communicator(const MPI_Comm&, comm_create_kind); };
}"""
OPEN_MPI_HANDLE = "struct ompi_communicator_t*"


def plant_library(name, code="", *flags):
    command = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", f"boost/lib/lib{name}.so", *flags]
    subprocess.run(command, input=code, text=True, check=True, timeout=60)


def set_up_build(handle=OPEN_MPI_HANDLE, own_mpi=False):
    """Returns Meson's status and log. `handle` is the MPI_Comm that Boost was compiled with."""
    root = Path("boost").resolve()
    for folder in ("lib", "include/boost/mpi"):
        (root / folder).mkdir(parents=True)
    (root / "include/boost/version.hpp").write_text("#define BOOST_VERSION 108800\n")
    (root / "include/boost/mpi/communicator.hpp").write_text(f"#include <mpi.h>\n{CLASS}")
    plant_library("boost_serialization")
    plant_library("othermpi", 'extern "C" void PMPI_Init() {}')
    links = ["-Wl,--no-as-needed,-rpath,$ORIGIN", f"-L{root}/lib", "-lothermpi"] if own_mpi else []
    body = "boost::mpi::communicator::communicator(const MPI_Comm&, comm_create_kind) {}"
    if handle:
        plant_library("boost_mpi", f"using MPI_Comm = {handle};\n{CLASS}\n{body}", *links)

    shutil.copytree(ROOT / "dependencies/boost_mpi", "boost_mpi")
    Path("meson.build").write_text(PROJECT)
    variables = os.environ | {"BOOST_ROOT": str(root)}
    options = {"env": variables, "text": True, "capture_output": True, "timeout": 300}
    done = subprocess.run(["meson", "setup", "build"], **options)
    return done.returncode, done.stdout


def test_boost_root_wins_over_the_distribution():
    status, log = set_up_build()
    assert status == 0 and "WARNING" not in log
    assert f"1.88.0 from {Path('boost').resolve()}" in log


def test_a_boost_without_the_library_is_refused():
    status, log = set_up_build(handle=None)
    assert status == 1 and "needs Boost.MPI" in log and "Set BOOST_ROOT" in log


def test_one_that_was_built_with_the_types_of_another_mpi_is_refused():
    status, log = set_up_build(handle="int")
    assert status == 1 and "does not link with this MPI" in log and "Set BOOST_ROOT" in log


def test_one_that_brings_a_second_mpi_is_refused():
    status, log = set_up_build(own_mpi=True)
    assert status == 1 and "a second MPI" in log and "libothermpi.so" in log and "libmpi.so" in log
