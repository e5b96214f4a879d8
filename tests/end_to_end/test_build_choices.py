"""Which MPI and HDF5 the build takes, with planted modules beside the installed libraries."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT

HEADERS = {
    "mpi": """#pragma once
        enum { MPI_COMM_WORLD, MPI_INFO_NULL };
        inline int MPI_Init(int*, char***) { return 0; }""",
    "hdf5": "#include <mpi.h>\ntemplate <class... Any> int H5Pset_fapl_mpio(Any...) { return 0; }",
}
PROJECT = """project('choices', 'cpp')
cpp = meson.get_compiler('cpp')
fs = import('fs')
subdir('dependencies')
executable('a', 'a.cpp', cpp_args: mpi_args, dependencies: [mpi.as_system(), hdf5.as_system()])
"""


def plant(library, *, wrapper=None, package=None, header=None, name=None):
    """A module with a header and an empty library, and a wrapper or a pkg-config file for them."""
    prefix = Path(name or f"site-{library}").resolve()
    for folder in ("bin", "include", "lib/pkgconfig"):
        (prefix / folder).mkdir(parents=True)
    (prefix / f"include/{library}.h").write_text(HEADERS[library] if header is None else header)
    (prefix / f"lib/libsite{library}.a").write_text("!<arch>\n")
    include, link = f"-I{prefix}/include", f"-L{prefix}/lib -lsite{library}"
    if wrapper:
        (prefix / "bin" / wrapper).write_text(f'#!/bin/sh\necho gcc -O2 {include} {link} "$@"\n')
        (prefix / "bin" / wrapper).chmod(0o755)
    if package:
        (prefix / f"lib/pkgconfig/{package}.pc").write_text(
            f"Name: {package}\nDescription: planted\nVersion: 1\nCflags: {include}\nLibs: {link}\n"
        )
    return prefix


def configure(*modules, **variables):
    """Loads the modules and sets up a build. Returns Meson's log and the compile command."""
    shutil.copytree(ROOT / "dependencies", "dependencies")
    Path("meson.build").write_text(PROJECT)
    Path("a.cpp").write_text("#include <hdf5.h>\nint main() {}\n")
    for variable, folder in (("PATH", "bin"), ("PKG_CONFIG_PATH", "lib/pkgconfig")):
        folders = [*(str(each / folder) for each in modules), os.environ.get(variable)]
        variables[variable] = ":".join(filter(None, folders))
    options = {"env": os.environ | variables, "text": True, "capture_output": True, "timeout": 300}
    done = subprocess.run(["meson", "setup", "build"], **options)
    assert done.returncode == 0, done.stdout
    return done.stdout, json.loads(Path("build/compile_commands.json").read_text())[0]["command"]


@pytest.mark.parametrize(
    ("mpi_way", "hdf5_way"),
    [
        ({"wrapper": "mpicc"}, {"wrapper": "h5pcc"}),
        ({"wrapper": "mpicxx"}, {"wrapper": "h5cc"}),
        ({"package": "mpich"}, {"package": "hdf5"}),
    ],
)
def test_modules_win_over_the_distribution(mpi_way, hdf5_way):
    mpi, hdf5 = plant("mpi", **mpi_way), plant("hdf5", **hdf5_way)
    log, command = configure(mpi, hdf5)
    assert f"-isystem{mpi}/include" in command and f"-isystem{hdf5}/include" in command
    assert "openmpi" not in command and "-O2" not in command and "-DMPICH_SKIP_MPICXX" in command
    links = Path("build/build.ninja").read_text()
    assert "sitempi" in links and "sitehdf5" in links and "WARNING" not in log


def test_a_compiler_with_mpi_built_in_needs_no_other():
    mpi, hdf5 = plant("mpi"), plant("hdf5")
    Path("CC").write_text(f'#!/bin/sh\nexec c++ -I{mpi}/include -I{hdf5}/include "$@"\n')
    Path("CC").chmod(0o755)
    assert "-isystem" not in configure(CXX=str(Path("CC").resolve()))[1]


def test_a_serial_hdf5_is_passed_over_with_a_warning():
    serial = plant("hdf5", wrapper="h5cc", header="", name="serial")
    log, command = configure(serial)
    assert "h5cc does not give a working parallel HDF5" in log and str(serial) not in command


def test_an_hdf5_module_on_the_distributions_mpi_gets_a_warning():
    assert "Only one of MPI and HDF5" in configure(plant("hdf5", wrapper="h5pcc"))[0]
