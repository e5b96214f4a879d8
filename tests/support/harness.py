"""Writes jobs and data, and launches the program on real ranks."""

import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GANGLION_BUILD", ROOT / "build")).resolve()
TIMEOUT = max(180, 2 * int(os.environ.get("MANY_RANKS", 0)))
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_orte_execute_quiet": "1",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    # A quarter of a short launch would go on listing the machine's devices.
    "HWLOC_COMPONENTS": "-linuxio",
    "HWLOC_PLUGINS_PATH": os.devnull,
    "OMP_WAIT_POLICY": "passive",
    "PATH": f"{ROOT}/tests/support/bin:{os.environ['PATH']}",
    "TESTS_PYTHON": sys.executable,
}


def start(*words, ranks=1, fault=None, program="ganglion", environment=None, **options):
    """Launches the program. `fault` is "RANK KIND COUNT", as faults.cpp describes."""
    command = [str(BUILD / program), *map(str, words)]
    if fault:
        command = ["env", f"LD_PRELOAD={BUILD}/tests/libfaults.so", f"FAULT={fault}", *command]
    if ranks > 1:
        launcher = f"mpirun --oversubscribe --bind-to none --timeout {TIMEOUT} -n {ranks}"
        command = [*launcher.split(), *command]
    pipe = subprocess.PIPE
    options = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, **options}
    variables = os.environ | ENVIRONMENT | (environment or {})
    return subprocess.Popen(command, env=variables, text=True, **options)


def start_python(*words, **options):
    """Launches Python, with the package `ganglion` from the build and the tests' own modules."""
    paths = [BUILD / "tools/python", ROOT / "tests/support", ROOT / "tools/python"]
    return start(
        *words,
        program=sys.executable,
        environment={"PYTHONPATH": ":".join(map(str, paths))},
        **options,
    )


def finish(process, status=0):
    """Waits for a launch, and returns its stdout and stderr. A status of None allows any."""
    try:
        out, err = process.communicate(timeout=TIMEOUT + 10)
    finally:
        process.kill()
    assert status in (None, process.returncode), f"status {process.returncode}\n{out}\n{err}"
    return out, err


def wait_for(condition, process):
    """Returns once `condition()` holds or the process has ended."""
    deadline = time.monotonic() + TIMEOUT
    while not condition() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.002)


def run(*words, status=0, **options):
    """Runs a command, and returns its JSON result with its stderr under "log"."""
    out, err = finish(start(*words, "--json", **options), status)
    return json.loads(out) | {"log": err}


def refused(*words, status=2, **options):
    """Runs a command that must fail, and returns its one error message."""
    _, err = finish(start(*words, **options), status)
    errors = [line for line in err.splitlines() if line.startswith("error")]
    assert len(errors) == 1, err
    return errors[0]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def sets(**sections):
    """sets(train={"lr": 1}) gives --set train.lr=1."""
    return [
        word
        for section, keys in sections.items()
        for key, value in keys.items()
        for word in ("--set", f"{section}.{key}={toml(value)}")
    ]


def dense(size, activation="identity", **keys):
    return {"type": "dense", "size": size, "activation": activation, **keys}


def write_arrays(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
    return path


def write_data(path, shape, samples=101, classes=10, outputs=None, seed=0):
    """Writes random inputs. The targets are classes, or `outputs` values if that is given."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(samples, *np.atleast_1d(shape))).astype("f4")
    if outputs:
        return write_arrays(path, x=x, y=random.normal(size=(samples, outputs)).astype("f4"))
    return write_arrays(path, x=x, y=random.integers(classes, size=samples))


def write_job(shape, layers, path="job.toml", **sections):
    sections["model"] = {"input": shape, **sections.get("model", {})}
    sections.setdefault("data", {"train": "data.h5"})
    tables = [(f"[{name}]", keys) for name, keys in sections.items()]
    lines = []
    for title, keys in tables + [("[[layer]]", layer) for layer in layers]:
        lines += [title, *(f"{key} = {toml(value)}" for key, value in keys.items()), ""]
    Path(path).write_text("\n".join(lines))
    return path


def read(path):
    """All of a file's tensors but the job and /run, by path."""
    tensors = {}

    def keep(name, item):
        if isinstance(item, h5py.Dataset) and name != "job" and not name.startswith("run/"):
            tensors[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(keep)
    return tensors


def assert_same_bits(first, second):
    a, b = read(first), read(second)
    assert a.keys() == b.keys() and a
    for name, values in a.items():
        assert not np.isnan(values).any(), name
        assert values.shape == b[name].shape and values.tobytes() == b[name].tobytes(), name


def train(out, *words, job="job.toml", **options):
    return run("train", job, "--out", out, *words, **options)


def outcome(result, job):
    """All of a training's result but its log and its paths. It is an error if the digest is
    missing, or a loss that the job has the data for."""
    data = tomllib.loads(Path(job).read_text())["data"]
    held_out = [each for each in ("test", "validation") if {each, f"{each}_fraction"} & data.keys()]
    for key in ("digest", "loss", *(f"{each}_loss" for each in held_out)):
        assert result[key] is not None, key
    return {key: result[key] for key in result.keys() - {"log", "checkpoint", "best_checkpoint"}}


def assert_same_runs(launches, job="job.toml", **options):
    """Trains serially on the reference back end, and then as each (ranks, words...) says."""
    expected = train("serial", "--backend", "reference", job=job)
    files = list(Path("serial").glob("*-*.h5"))
    assert files and launches
    for number, (ranks, *words) in enumerate(launches):
        result = train(f"run{number}", *words, ranks=ranks, job=job, **options)
        assert outcome(result, job) == outcome(expected, job), (ranks, words)
        for file in files:
            assert_same_bits(file, f"run{number}/{file.name}")
    return expected
