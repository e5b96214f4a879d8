"""The jobs and the table of tools/gpu-check, under the emulator, and its packed program."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from harness import BUILD, ROOT, finish, refused, start

JOBS = sorted((ROOT / "tools/gpu").glob("*.toml"))


def test_its_jobs_have_every_type_of_layer():
    error = refused("plan", JOBS[0], "--ranks", 1, "--set", "layer.fine.type=unknown")
    known = set(re.findall(r"\w+", re.search("one of (.*), repeat", error)[1]))
    used = {layer["type"] for job in JOBS for layer in tomllib.loads(job.read_text())["layer"]}
    assert used == known


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.stem)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_replayed_steps_have_the_bits_of_reference(job, precision):
    process = start(
        "steps", 4, job, f"model.precision={precision}", program="tools/gpu_check_emulated"
    )
    assert "the same bits in 4 losses" in finish(process)[0]


def test_replayed_steps_of_cublas_are_near_reference():
    words = ("steps", 4, JOBS[0], "train.momentum=0", "run.backend=cuda", "run.math=fast")
    assert "within 1%" in finish(start(*words, program="tools/gpu_check_emulated"))[0]


def test_a_capture_that_fails_fails_the_check():
    without = {"EMULATED_GRAPHS": "0"}
    process = start("steps", 4, JOBS[0], program="tools/gpu_check_emulated", environment=without)
    assert "could not be captured" in finish(process, status=1)[1]


def test_the_steps_are_timed_into_a_table():
    script = ROOT / "tools/benchmarks/gpu_speed.py"
    command = [sys.executable, script, BUILD / "tools/gpu_check_emulated", "--only", "small"]
    table = subprocess.check_output([*command, "--seconds", "0"], text=True, timeout=120)
    rows = [line.split("|")[1:-1] for line in table.splitlines() if line.startswith("|")]
    assert [len(row) for row in rows] == [7] * 4
    assert [row[0].strip() for row in rows[2:]] == ["small, 1", "small, 64"]
    assert all(float(cell.replace(",", "")) > 0 for row in rows[2:] for cell in row[1:3])


def test_bfloat16_is_timed_and_profiled_by_kernel():
    script = ROOT / "tools/benchmarks/gpu_bfloat16.py"
    command = [sys.executable, script, BUILD / "tools/gpu_check_emulated", "--seconds", "0"]
    small = ["--only", "gpt2", "--job", ROOT / "tools/gpu/sequences.toml", "--set", "model.input=2"]
    text = subprocess.check_output([*command, *small, "train.batch=1"], text=True, timeout=120)
    assert re.search(r"\| product 37x2 of 24 terms in 1 leaf \| wgmma on 64 columns \| 1 \|", text)
    assert re.search(r"\| gpt2, 16 \| [\d.,]+ \|", text)


@pytest.mark.parametrize(("generation", "agrees"), [("9", True), ("8", False)])
def test_extreme_values_are_reported(generation, agrees):
    process = start(
        "extremes",
        program="tools/gpu_check_emulated",
        environment={"EMULATED_GENERATION": generation},
    )
    counts = re.findall(r": (\d+) of 4096 sums differ", finish(process)[0])
    assert len(counts) == 7 and (set(counts) == {"0"}) == agrees


@pytest.mark.skipif(not any(BUILD.glob("src/backend/cuda/*.o")), reason="built without CUDA")
def test_the_packed_program_needs_only_the_c_library():
    subprocess.run([ROOT / "tools/gpu/pack", "packed", BUILD / "tools/gpu_check"], check=True)
    program = Path("packed").rename("moved").resolve() / "gpu_check"
    listed = subprocess.check_output(["ldd", program], text=True)
    places = dict(re.findall(r"(\S+)\.so\S* => (\S+)", listed))
    outside = {name for name, path in places.items() if program.parent not in Path(path).parents}
    assert "libmpi" in places and outside <= {"libc", "libm", "libresolv"}
    assert "usage: kernels" in finish(start(program=program), status=1)[1]


def test_the_packed_mpirun_runs_the_whole_program_on_several_ranks():
    emulated = BUILD / "tests/ganglion_emulated"
    subprocess.run([ROOT / "tools/gpu/pack", "packed", emulated], check=True)
    words = ("packed/mpirun", "packed/ganglion_emulated", 2, "float32")
    lines = finish(start(*words, program=ROOT / "tools/gpu/ranks"))[0].splitlines()
    assert len(lines) == 6 and all(line.endswith("the same bits") for line in lines)
