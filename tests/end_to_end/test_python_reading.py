"""How ganglion_tools reads long runs, deep models and tables, and what its commands may write."""

import re
import shutil
import sys
import unicodedata
from pathlib import Path

import h5py
import numpy as np
import pytest
from ganglion_tools import GanglionError, Run, board, metrics, plots, report
from ganglion_tools.tables import spread
from harness import dense, train, write_arrays, write_job

HEADER = "step,epoch,loss,lr,test_loss,test_accuracy,seconds\n"


def write_metrics(content):
    Path("run").mkdir(exist_ok=True)
    Path("run/metrics.csv").write_bytes(HEADER.encode() + content)
    return Run("run")


@pytest.fixture
def no_drawing(monkeypatch):
    """Drawing is slow, and other tests look at the pictures."""
    for name in ("learning_curves", "weights", "difference_map"):
        monkeypatch.setattr(plots, name, lambda *_: b"")


def test_metrics_are_read_across_chunks_and_a_bad_line_is_named(monkeypatch):
    monkeypatch.setattr(metrics, "CHUNK_BYTES", 40)
    rows = b"".join(b"%d,1,0.5,1e-3,,,\n" % step for step in range(1, 9))
    columns = write_metrics(rows + b"9,1,0.25,1e-3,2,0.5,7\n10,1,0.").metrics()
    assert list(columns["step"]) == list(range(1, 10)) and columns["seconds"][-1] == 7
    assert np.isnan([columns[name][:8] for name in ("test_loss", "test_accuracy", "seconds")]).all()
    for bad in (b"9,1,0.5\n", b"9,1,0.5\xe9,1,,,\n", b"9,1,x,1,,,\n"):
        with pytest.raises(GanglionError, match="line 10 of run/metrics.csv"):
            write_metrics(rows + bad + rows).metrics()


def test_a_thinned_curve_keeps_its_ends_and_its_spikes():
    values = np.ones(100_000)
    values[[0, 777, 54_321]] = np.nan, 9, -9
    rows = metrics.rows_to_draw(values, 100)
    assert len(rows) <= 100 and {1, 777, 54_321, 99_999} <= set(rows) and 0 not in rows


def test_the_board_thins_a_long_curve(monkeypatch):
    steps = []
    monkeypatch.setattr(board, "MOST_POINTS", 10)
    monkeypatch.setattr(board.SummaryWriter, "add_scalar", lambda *call: steps.append(call[3]))
    write_metrics(b"".join(b"%d,,%d,,,,1\n" % (step, step == 50) for step in range(1, 100)))
    board.write_board(["run"], "board")
    assert len(steps) <= 10 and {1, 50, 99} <= set(steps)


def test_the_report_of_a_deep_model_shows_its_ends_and_says_so(no_drawing):
    layers = [dense(2, "relu", name=f"d{number}") for number in range(130)]
    layers.append({"type": "add", "name": "sum", "inputs": ["input", "d85", "d129"]})
    for seed in (1, 2):
        keys = {"steps": 1, "seed": seed}
        train(f"run{seed}", job=write_job(2, layers, data={"synthetic": 4}, train=keys))
    page = report.page(Run("run1"), Run("run2"))
    assert page.count("<img") == 1 + 2 * report.MOST_PICTURES and page.count("<circle") == 122
    for words in ("11 more layers", "Of 131 layers, these", "d0: [2, 2]", "d129: [2, 2]"):
        assert words in page
    assert ">d85<" not in page


def test_many_ranks_share_the_bars_of_a_layer():
    spans = list(report.owner_spans(np.arange(0, 2050, 2), np.arange(1024)))
    assert len(spans) == 64 and "ranks 1008 to 1023: 2016 to 2047" in spans[-1]


@pytest.fixture
def overfitted():
    x, y = np.random.default_rng(1).normal(size=(8, 3)), np.arange(8) % 2
    held_out = write_arrays("b.h5", x=x, y=1 - y)
    data = {"train": write_arrays("a.h5", x=x, y=y), "validation": held_out, "test": held_out}
    return train("run", job=write_job(3, [dense(2)], data=data, train={"steps": 9, "lr": 0.5}))


def test_test_scores_name_their_step_and_the_best_comes_first(overfitted, no_drawing):
    shutil.copytree("run", "copy")  # which turns best.h5 into a plain file
    with h5py.File("copy/checkpoint-00000009.h5", "r+") as file:
        if "examples" not in file["run/test_scores"]:  # as earlier releases stored them
            file["run/test_scores/examples"] = np.zeros((1, 8, 2))
    page = report.page(Run("copy"))
    steps = [f"step {overfitted['best_step']} (the best)", "step 9 (the last)"]
    assert re.findall("<h3>Test data at (.*?)</h3>", page) == steps
    assert f"<td>{steps[0]}: loss {overfitted['best_score']:#.6g}" in page


def test_the_commands_leave_the_files_of_a_run(overfitted, monkeypatch, capsys):
    Path("page.html").symlink_to("run/latest.h5")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    for command in (report, board):
        for out in (*before, "page.html", "run/checkpoint-00000020.h5"):
            monkeypatch.setattr(sys, "argv", ["-", "run", "--out", str(out)])
            with pytest.raises(SystemExit, match="2"):
                command.main()
            assert "choose another name" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_cells_find_their_categories_as_they_do_in_the_program():
    def places(cells, categories):
        return spread({"u": cells}, ["u"], {0: categories}).argmax(axis=1).tolist()

    nfc, nfd = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    assert places([nfd, nfc, "tea"], [nfc, "tea"]) == [0, 0, 1]
    assert places(["1", "01", 7.0, "7.0"], ["01", "1", "7"]) == [1, 0, 2, 2]
    assert places([2**53 + 1, 2**53], [str(2**53), str(2**53 + 1)]) == [1, 0]
    with pytest.raises(GanglionError, match="may be 01 or 1; give the column as text"):
        places([1], ["01", "1"])
    table = {"a": [1], "A": [2], nfd: [3]}
    assert spread(table, ["a", "A", nfc.upper()], {}).tolist() == [[1, 2, 3]]


def test_cells_of_text_are_read_with_the_decimal_mark_of_training():
    Path("data.tsv").write_text("u\tv\tkind\n1.250\t3,5\tp\n2.500\t4\tq\n")
    data = {"train": "data.tsv", "decimal": ",", "scale": 0.001}
    train("run", job=write_job(2, [dense(2)], data=data))
    with Run("run").checkpoint() as file:
        assert file.inputs_of([["1.250", "3,5"], [1.25, 4]]).tolist() == [[1250, 3.5], [1.25, 4]]
