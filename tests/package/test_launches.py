"""The package `ganglion` in processes of its own, and under mpirun."""

from pathlib import Path

import pytest
from harness import ROOT, finish, start_python, train

HERE = Path(__file__).parent


@pytest.mark.parametrize("ranks", [2, 3, 5, 11])
def test_a_network_on_ranks(job, ranks):
    out, _ = finish(start_python(HERE / "on_ranks.py", ranks=ranks))
    assert out.strip() == train("run")["digest"]


def test_gradients_across_ranks():
    hashes = {finish(start_python(HERE / "gradients.py", ranks=ranks))[0] for ranks in (1, 2, 3, 5)}
    assert [len(each.strip()) for each in hashes] == [64]


@pytest.mark.parametrize(
    ("ending", "words"), [("1 / 0", "ZeroDivisionError"), ("sys.exit(0)", "the end of the program")]
)
def test_a_rank_that_leaves_ends_the_others(job, ending, words):
    script = f"import sys, ganglion as g; n = g.Network('job.toml'); n.rank and {ending}; n.fit()"
    process = start_python("-c", script, ranks=2)
    assert words in finish(process, None)[1] and process.returncode == 1


def test_the_heat_example():
    (out,) = {
        finish(start_python(ROOT / "tools/examples/heat.py", ranks=ranks))[0] for ranks in (1, 2)
    }
    assert [float(word) for word in out.split()[-2:]] == pytest.approx([0.12, 0.37], abs=1e-5)


def test_the_notebook_example():
    outs = [
        finish(start_python(ROOT / "tools/examples/penguins.py", ranks=ranks))[0]
        for ranks in (1, 2)
    ]
    assert outs[0] == outs[1] and "Chinstrap" in outs[0]
