import csv

import numpy as np
import pytest
import torch
from harness import dense, read, run, sets, train, write_arrays, write_data, write_job
from judge import ACTIVATIONS, assert_agrees_with_pytorch, assert_close

PLAIN = {"lr": 0.1, "batch": 40, "steps": 5}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(activation):
    write_data("data.h5", 300)
    write_job(300, [dense(37, activation), dense(21, activation), dense(10)], train=PLAIN)
    assert_agrees_with_pytorch(ranks=3)


@pytest.mark.parametrize(
    "keys",
    [
        {"momentum": 0.9, "weight_decay": 0.05},
        {"weight_decay": 0.05, "schedule": "step", "step_size": 2, "gamma": 0.5},
        {"optimizer": "adam", "lr": 0.01, "schedule": "cosine", "min_lr": 0.001},
        {"optimizer": "adam", "lr": 0.01, "betas": [0.8, 0.9], "eps": 1e-4, "weight_decay": 0.1},
        {"optimizer": "adamw", "lr": 0.01},
    ],
    ids=str,
)
def test_optimisers_and_schedules(keys):
    write_data("data.h5", 13)
    write_job(13, [dense(17, "tanh"), dense(10)], train=PLAIN | keys)
    assert_agrees_with_pytorch(ranks=2)


@pytest.mark.parametrize(("loss", "outputs"), [("mse", 1), ("mse", 7), ("cross_entropy", 7)])
def test_vector_targets_and_dropout(loss, outputs):
    write_data("data.h5", 13, outputs=outputs)
    layers = [dense(17, "sigmoid"), {"type": "dropout", "rate": 0.4}, dense(outputs)]
    write_job(13, layers, train=PLAIN | {"loss": loss})
    assert_agrees_with_pytorch(ranks=3)


def test_scores_and_predictions():
    write_data("data.h5", 13)
    test = read(write_data("test.h5", 13, samples=300, seed=1))
    layers = [dense(17, "tanh"), {"type": "dropout", "rate": 0.4}, dense(10)]
    write_job(13, layers, train=PLAIN, data={"train": "data.h5", "test": "test.h5"})
    layers = assert_agrees_with_pytorch()
    with torch.no_grad():
        hidden = layers[0](torch.tensor(test["x"]).double())
        logits = layers[2](hidden)
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(test["y"])).item()
    accuracy = (logits.argmax(1).numpy() == test["y"]).mean()

    trained = train("traced", "--resume")
    scored = run("predict", "traced/latest.h5", "test.h5", "--out", "out.h5", ranks=3)
    assert trained["test_loss"] == scored["loss"] == pytest.approx(loss, rel=1e-5)
    assert trained["test_accuracy"] == scored["accuracy"] == accuracy
    assert_close("output", read("out.h5")["output"], logits)
    assert (read("out.h5")["class"] == logits.argmax(1).numpy()).all()

    words = ["--layer", "layer1", "--neurons", "16,3:6", "--out", "out.h5"]
    assert "loss" not in run("predict", "traced", "test.h5:/x", *words, ranks=2)
    assert_close("hidden", read("out.h5")["output"], hidden[:, [16, 3, 4, 5]])

    run("predict", "traced", "test.h5:/x", "--targets", "test.h5:/y", "--out", "out.csv", ranks=3)
    table = np.loadtxt("out.csv", delimiter=",", skiprows=1)
    assert (table[:, 0] == np.arange(300)).all() and (table[:, 1] == logits.argmax(1).numpy()).all()
    assert_close("probabilities", table[:, 2:], logits.softmax(1))


def test_standardize_uses_the_training_rows_and_predict_applies_it():
    x = np.random.default_rng(0).normal(5, 3, (50, 4)).astype("f4")
    x[:, 2] = 7
    write_arrays("data.h5", x=x, y=np.arange(50) % 3)
    data = {"train": "data.h5", "standardize": True, "test_fraction": 0.2}
    write_job(4, [dense(3)], data=data, train={"steps": 1, "lr": 0}, output={"trace_steps": [1]})
    train("run", ranks=2)
    train("other", *sets(train={"seed": 5}))
    stored, trace = read("run/latest.h5"), read("run/trace-00000001.h5")
    rows = trace["samples"]
    assert len(rows) == 40 and set(rows) == set(read("other/trace-00000001.h5")["samples"])
    mean, deviation = x[rows].mean(0, dtype="f8"), x[rows].std(0, dtype="f8") + np.eye(4)[2]
    assert_close("mean", stored["data/mean"], mean)
    assert_close("deviation", stored["data/deviation"], deviation)
    expected = (x - mean) / deviation @ stored["layers/layer1/weight"].T + stored[
        "layers/layer1/bias"
    ]
    run("predict", "run", "data.h5", "--out", "out.h5")
    assert_close("output", read("out.h5")["output"], expected)
    assert_close("activation", trace["layers/layer1/activation"], expected[rows])


def test_metrics_show_the_warm_up_and_the_evaluations(job):
    result = train("run", *sets(train={"warmup_steps": 4}))
    with open("run/metrics.csv") as file:
        rows = list(csv.DictReader(file))
    rates = [float(row["lr"]) for row in rows]
    assert rates[:5] == pytest.approx([0.0025, 0.005, 0.0075, 0.01, 0.01])
    assert rates[4:] == pytest.approx(0.005 * (1 + np.cos(np.arange(29) / 29 * np.pi)), rel=1e-5)
    assert [(row["step"], row["epoch"]) for row in rows if row["test_loss"]] == [
        ("11", "1"),
        ("22", "2"),
        ("33", "3"),
    ]
    assert float(rows[-1]["test_accuracy"]) == result["test_accuracy"]
