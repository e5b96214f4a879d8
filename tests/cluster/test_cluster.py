"""Under a real Slurm, and over TCP between two hosts. They need root: see tools/test-cluster."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ENVIRONMENT, ROOT, assert_same_bits, run, sets, train

pytestmark = pytest.mark.skipif(
    os.environ.get("GANGLION_TEST_CLUSTER") != "1", reason="tools/test-cluster runs these"
)
BATCH = ROOT / "jobs/batch"
TWO_RANKS = "--nodes=1 --ntasks-per-node=2 --cpus-per-task=1"
ENDLESS = "--set train.steps=100000000 --set train.schedule_steps=1000 --set output.eval_every=0"


def inside(wrapper, script, program="ganglion"):
    """Runs a shell script, and returns all that it and its jobs printed."""
    variables = os.environ | ENVIRONMENT | {"GANGLION": str(BUILD / program)}
    command = [ROOT / "tests/cluster" / wrapper, "bash", "-euc", script]
    done = subprocess.run(
        command,
        env=variables,
        text=True,
        capture_output=True,
        timeout=400,
        stdin=subprocess.DEVNULL,
    )
    log = done.stdout + done.stderr + "".join(f.read_text() for f in Path().glob("slurm-*.out"))
    assert done.returncode == 0, log
    return log


def test_the_cpu_script_binds_ranks_and_threads(job):
    threads = "--nodes=1 --ntasks-per-node=1 --cpus-per-task=2"
    log = inside(
        "with-slurm",
        f"""sbatch --wait {TWO_RANKS} {BATCH}/slurm-cpu.sh {job} ranks
        OMP_DISPLAY_ENV=true sbatch --wait {threads} {BATCH}/slurm-cpu.sh {job} threads
        GANGLION=$PWD/cores; printf '#!/bin/sh\\ngrep Cpus_allowed_list /proc/self/status' >cores
        chmod +x cores; sbatch --wait {TWO_RANKS} {BATCH}/slurm-cpu.sh - -""",
    )
    assert "2 ranks x 1 thread" in log and "1 rank x 2 threads" in log and "warning" not in log
    assert "OMP_PLACES = '{0},{1}'" in log
    assert sorted(re.findall(r"Cpus_allowed_list:\s*(\S+)", log)) == ["0", "1"]
    train("serial")
    for folder in ("ranks", "threads"):
        assert_same_bits("serial/latest.h5", f"{folder}/latest.h5")


@pytest.mark.parametrize("name", ["gpu", "gpu-node", "gpu-nodes"])
def test_the_gpu_scripts_give_each_rank_a_gpu(job, name):
    script = f"sbatch --wait {TWO_RANKS} --gres=gpu:2 {BATCH}/slurm-{name}.sh {job} run"
    log = inside("with-slurm", script, program="tests/ganglion_emulated")
    assert "rank 0 has GPU 0, rank 1 has GPU 1" in log and "through NCCL" in log
    train("serial")
    assert_same_bits("serial/latest.h5", "run/latest.h5")


def test_the_sweep_times_each_count(job):
    inside("with-slurm", f"sbatch --wait {TWO_RANKS} {BATCH}/slurm-sweep.sh {job} sweep")
    digest = train("serial", *sets(train={"steps": 10}))["digest"]
    for ranks in (1, 2):
        assert json.loads(Path(f"sweep/bench-{ranks}.json").read_text())["ranks"] == ranks
        assert digest in Path(f"sweep/digest-{ranks}.txt").read_text()


def test_a_chain_is_signalled_saves_requeues_and_ends_on_the_unbroken_bits(job):
    """Slurm itself signals, within a minute. Once requeued, the job is told where to end."""
    Path("length.sh").write_text(
        f"""#!/bin/sh
        [ ! -e steps ] || set -- "$@" --set train.steps=$(cat steps)
        exec {BUILD}/ganglion "$@"
        """
    )
    Path("length.sh").chmod(0o755)
    Path(job).write_text(Path(job).read_text().replace("size = 37", "size = 3000"))
    log = inside(
        "with-slurm",
        f"""export GANGLION=$PWD/length.sh
        id=$(sbatch --parsable {TWO_RANKS} --time=2 --signal=B:USR1@100 {BATCH}/slurm-chain.sh \\
            {job} run {ENDLESS})
        until scontrol show job $id | grep -q 'Restarts=1'; do sleep 0.5; done
        echo $((10#$(readlink run/latest.h5 | grep -oE '[0-9]{{8}}') + 50)) >steps
        until scontrol update JobId=$id StartTime=now 2>/dev/null; do sleep 0.5; done
        until scontrol show job $id | grep -qE 'JobState=(COMPLETED|FAILED)'; do sleep 0.5; done
        scontrol show job $id""",
    )
    assert "by a signal" in log and "Resuming from" in log
    assert "JobState=COMPLETED" in log and "Restarts=1" in log
    train("unbroken", *ENDLESS.split(), *sets(train={"steps": int(Path("steps").read_text())}))
    assert_same_bits("unbroken/latest.h5", "run/latest.h5")


def test_a_signal_from_its_owner_ends_a_chain(job):
    log = inside(
        "with-slurm",
        f"""id=$(sbatch --parsable {TWO_RANKS} {BATCH}/slurm-chain.sh {job} run {ENDLESS})
        until [[ -s run/metrics.csv ]]; do sleep 0.1; done
        scancel --signal=USR1 $id
        while scontrol show job $id | grep -qE 'JobState=(RUNNING|COMPLETING)'; do sleep 0.5; done
        scontrol show job $id""",
    )
    assert "the chain ends" in log and "ExitCode=75:0" in log and "Restarts=0" in log


def test_a_chain_excludes_a_node_that_computes_wrongly(job):
    """The cluster has one node, so the job then waits, until the test takes the exclusion back."""
    keys = sets(train={"steps": 300}, output={"checkpoint_every": 10})
    Path("faulty.sh").write_text(
        f"""#!/bin/sh
        [ -e mended ] || export FAULTY_KERNEL="$SLURM_PROCID dense_forward 25"
        OMPI_COMM_WORLD_RANK=1 exec {BUILD}/tests/ganglion_emulated "$@"
        """
    )
    Path("faulty.sh").chmod(0o755)
    log = inside(
        "with-slurm",
        f"""export GANGLION=$PWD/faulty.sh
        id=$(sbatch --parsable {TWO_RANKS} {BATCH}/slurm-chain.sh {job} run {" ".join(keys)})
        until scontrol show job $id | grep -qE 'ExcNodeList=node|FAILED'; do sleep 0.5; done
        sleep 2 && scontrol show job $id && touch mended
        scontrol update JobId=$id StartTime=now ExcNodeList=
        until scontrol show job $id | grep -qE 'JobState=(COMPLETED|FAILED)'; do sleep 0.5; done""",
    )
    assert "host node computes wrongly" in log and "ExcNodeList=node" in log
    assert "Resuming from run/checkpoint-00000020.h5" in log
    train("unbroken", *keys)
    assert_same_bits("unbroken/latest.h5", "run/latest.h5")


MPIRUN = "mpirun -q --bind-to none -H near:2,far:2 $GANGLION"


def test_tcp_gives_the_serial_bits(job):
    log = inside(
        "with-two-hosts",
        f"""{MPIRUN} train {job} --out split
        {MPIRUN} train {job} --out replicated --set run.replicas=2 --set train.sample_grain=5
        ip -s -j link show cable >link.json""",
    )
    assert "4 ranks" in log
    assert json.loads(Path("link.json").read_text())[0]["stats64"]["tx"]["bytes"] > 100_000
    train("serial")
    assert_same_bits("serial/latest.h5", "split/latest.h5")
    train("halves", *sets(train={"sample_grain": 5}))
    assert_same_bits("halves/latest.h5", "replicated/latest.h5")


def test_a_cut_link_ends_the_job_with_a_message_and_a_sound_checkpoint(job):
    """The ranks end by themselves. mpirun, whose own link is cut too, then waits for TCP to give
    up, which takes this network 25 seconds and a usual one 15 minutes."""
    log = inside(
        "with-two-hosts",
        f"""sysctl -q net.ipv4.tcp_retries2=6
        {MPIRUN} train {job} --out run {ENDLESS} --set output.checkpoint_every=300 \\
            --set run.stall_timeout=3s &
        until [[ -e run/latest.h5 ]]; do sleep 0.1; done
        ip -n far link set cable down
        wait $! && status=0 || status=$?
        echo "status $status"
        for _ in {{1..60}}; do pgrep -x -r R,S,D ganglion >/dev/null || exit 0; sleep 1; done
        exit 1""",
    )
    assert re.search(r"error on rank [01]: stalled in .* no answer from ranks? [0-3, -]*3", log), (
        log
    )
    assert "status 3" in log
    assert run("inspect", "run/latest.h5")["sound"]
    steps = sets(train={"steps": run("inspect", "run/latest.h5")["step"] + 20})
    train("run", "--resume", *ENDLESS.split(), *steps, ranks=2)
    train("unbroken", *ENDLESS.split(), *steps)
    assert_same_bits("unbroken/latest.h5", "run/latest.h5")
