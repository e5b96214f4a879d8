"""Tables with gaps and categories, from training to `predict`, `train.init` and PyTorch."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from ganglion_tools import GanglionError, Run
from ganglion_tools.pytorch import to_torch
from harness import dense, read, refused, run, sets, train, write_arrays, write_job

ROWS = [
    "size,colour,shop,price",
    "1,red,10,5",
    ",green,2,7",
    "3,,10,4",
    "NA,blue,2,9",
    "8,red,?,1",
    "4,blue,2,",
    "0,green,10,3",
]
DATA = {"train": "data.csv", "categorical": ["shop"], "missing": "mean"}
KEYS = {"loss": "mse", "lr": 0.01, "steps": 4}


@pytest.fixture(autouse=True)
def table(own_folder):
    Path("data.csv").write_text("\n".join(ROWS))
    write_job(6, [dense(1)], data=DATA, train=KEYS)


def twin(x, y):
    write_arrays("twin.h5", x=np.array(x), y=np.array(y, dtype="f8"))
    return train(
        "twin",
        job=write_job(len(x[0]), [dense(1)], "twin.toml", data={"train": "twin.h5"}, train=KEYS),
    )["digest"]


def test_filling_and_spreading_give_the_bits_of_a_plain_table():
    x = [[1, 0, 0, 1, 0, 1], [3, 0, 1, 0, 1, 0], [3, 0.2, 0.4, 0.4, 0, 1]]
    x += [[3, 1, 0, 0, 1, 0], [8, 0, 0, 1, 0.4, 0.6], [0, 0, 1, 0, 0, 1]]
    result = train("run", ranks=3)
    assert result["digest"] == twin(x, [5, 7, 4, 9, 1, 3])
    for words in ("dropped 1 of 7 samples", "2 in `size` with 3", "`colour`", "`shop=10`"):
        assert words in result["log"]
    train("parts", "--stop-at", 2, status=75)
    assert train("parts", "--resume", ranks=2)["digest"] == result["digest"]


def test_dropping_leaves_a_row_without_a_prediction():
    result = train("run", *sets(data={"missing": "drop"}))
    assert result["digest"] == twin([[1, 0, 0, 1, 0, 1], [0, 0, 1, 0, 0, 1]], [5, 3])
    assert run("predict", "run", "data.csv", "--out", "out.csv", ranks=2)["scored_samples"] == 2
    assert list(pd.read_csv("out.csv")["price"].notna()) == [1, 0, 0, 0, 0, 1, 1]


def test_a_gap_is_an_error_by_default():
    message = refused("train", "job.toml", *sets(data={"missing": "error"}), ranks=2)
    assert all(words in message for words in ("data.csv", "line 3", "`size`", "data.missing"))


def test_predict_init_and_pytorch_apply_what_was_learnt():
    scaled = sets(data={"standardize": True, "standardize_targets": True})
    train("run", *scaled)
    Path("new.csv").write_text("shop,price,colour,size\n2.0,1,red,\n,2,red,100\n10,4,,7\n")
    run("predict", "run", "new.csv", "--out", "a.h5", ranks=2)
    with Run("run").checkpoint() as file:
        assert file.categories() == {1: ["blue", "green", "red"], 2: ["2", "10"]}
        inputs = file.inputs_of(pd.read_csv("new.csv"))
        assert inputs[:2].tolist() == [[3, 0, 0, 1, 1, 0], [100, 0, 0, 1, 0.4, 0.6]]
        inputs[0, 0] = np.nan
        assert np.allclose(
            to_torch(file)(torch.tensor(inputs)).detach(), read("a.h5")["output"], rtol=1e-5
        )
        with pytest.raises(GanglionError, match="'pink', which is not one of blue, green, red"):
            file.inputs_of([[1, "pink", 2]])
    train("tuned", *sets(data={"train": "new.csv"}, train={"init": "run/latest.h5", "steps": 0}))
    run("predict", "tuned", "new.csv", "--out", "b.h5")
    assert (read("a.h5")["output"] == read("b.h5")["output"]).all()


def test_an_unknown_category_and_a_column_of_names_are_refused():
    train("run")
    Path("new.csv").write_text("size,colour,shop\n1,red,2\n1,pink,2\n")
    message = refused("predict", "run", "new.csv", "--out", "out.csv")
    assert all(words in message for words in ("new.csv", "line 3", "pink", "blue"))
    Path("data.csv").write_text("name,shop,price\n" + "".join(f"n{i},2,{i}\n" for i in range(30)))
    message = refused("train", "job.toml")
    assert "`name`" in message and "data.ignore" in message


def test_gaps_in_arrays():
    write_arrays(
        "data.h5",
        x=np.array([[1, np.nan], [3, 4], [np.nan, 8], [9, 9]]),
        y=np.array([1, 2, 3, np.nan]),
    )
    write_job(2, [dense(1)], data={"train": "data.h5", "missing": "mean"}, train=KEYS)
    assert train("run")["digest"] == twin([[1, 6], [3, 4], [2, 8]], [1, 2, 3])


def test_a_checkpoint_with_an_input_for_each_spelling_of_an_accent_resumes():
    whole = train("whole")["digest"]
    train("run", "--stop-at", 2, status=75)
    nfd, nfc = "e\u0301", "\u00e9"
    with h5py.File("run/latest.h5", "r+") as file:
        file["data"].attrs["categories_1"] = np.bytes_(f"{nfd}\ngreen\n{nfc}\n".encode())
    Path("data.csv").write_text("\n".join(ROWS).replace("blue", nfd).replace("red", nfc))
    assert train("run", "--resume")["digest"] == whole
