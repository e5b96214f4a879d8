import pytest

pytest.register_assert_rewrite("harness", "judge")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def job():
    """Awkward widths, dropout, Adam, a cosine schedule, 11 steps an epoch, and test data."""
    from harness import dense, write_data, write_job

    write_data("data.h5", 13)
    write_data("test.h5", 13, samples=37, seed=1)
    layers = [
        dense(37, "relu", name="fc1"),
        {"type": "dropout", "rate": 0.25, "name": "drop"},
        dense(19, "tanh", name="fc2"),
        dense(10, name="out"),
    ]
    keys = {"optimizer": "adam", "lr": 0.01, "schedule": "cosine", "batch": 10, "epochs": 3}
    return write_job(13, layers, data={"train": "data.h5", "test": "test.h5"}, train=keys)
