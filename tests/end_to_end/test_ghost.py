import numpy as np
import pytest
from harness import (
    assert_same_bits,
    assert_same_runs,
    dense,
    read,
    refused,
    run,
    sets,
    train,
    write_data,
    write_job,
)
from judge import assert_agrees_with_pytorch, packed, window_mask

KEYS = {"optimizer": "adam", "lr": 0.01, "batch": 40, "steps": 4}
TRACED = {"trace_steps": [2]}


def ghost(size, blocks, halo, activation="tanh"):
    return dense(size, activation, connectivity="ghost", blocks=blocks, halo=halo)


@pytest.fixture
def plain():
    write_data("data.h5", 13)
    layers = [dense(48, "tanh"), dense(48, "tanh"), dense(48, "tanh"), dense(10)]
    return write_job(13, layers, train=KEYS, output=TRACED)


@pytest.fixture
def mixed():
    """Unequal block counts, no halo, a halo wider than a block, and ghost layers at both ends."""
    write_data("data.h5", 13)
    layers = [
        ghost(37, 3, 1),
        ghost(29, 5, 9),
        {"type": "dropout"},
        ghost(31, 4, 0),
        dense(23),
        ghost(10, 2, 3),
    ]
    return write_job(13, layers, train=KEYS, output=TRACED)


def test_the_same_bits_on_any_rank_count(mixed):
    assert_same_runs([(1, "--threads", 3), (2,), (3,), (7,)])
    assert run("verify", mixed, ranks=3)["identical"]


def test_windows_longer_than_a_leaf():
    write_data("data.h5", 13)
    write_job(13, [dense(1300, "tanh"), ghost(500, 3, 40), dense(10)], train=KEYS)
    assert_same_runs([(1, "--threads", 2), (2,), (5,)])


def test_it_trains_like_a_masked_pytorch_network(mixed):
    assert_agrees_with_pytorch(ranks=3)


def test_one_block_is_broadcast(plain):
    expected = train("broadcast")["digest"]
    assert (
        train("ghost", "--connectivity", "ghost", *sets(model={"blocks": 1}), ranks=3)["digest"]
        == expected
    )
    assert run("diff", "broadcast", "ghost", "--only", "activation", "--only", "activation_grad")[
        "identical"
    ]


def test_diff_shows_where_it_parts_from_broadcast(plain):
    train("broadcast")
    log = train("ghost", "--connectivity", "ghost", ranks=2)["log"]
    assert "sparser model" in log and "1,872 weights in place of 5,712" in log
    for folder, words in [("a", []), ("b", ["--connectivity", "ghost"])]:
        train(folder, *words, *sets(output={"trace_steps": [1]}))
    result = run("diff", "a", "b", status=1)
    assert (result["first"]["layer"], result["first"]["tensor"]) == ("layer2", "activation")
    assert "connectivity" in result["notes"][0]


@pytest.mark.parametrize(("ranks", "halo"), [(2, 1), (4, 2), (4, 0)])
def test_only_the_ghosts_travel(plain, ranks, halo):
    words = ["--connectivity", "ghost", *sets(model={"blocks": 8, "halo": halo}), "--seconds", 0]
    between_ghost_layers = run("bench", plain, *words, ranks=ranks)["layers"][2]
    sides, directions = 2, 2
    assert (
        between_ghost_layers["bytes_sent"] == ranks * sides * halo * directions * KEYS["batch"] * 4
    )


def test_blocks_from_ranks_is_resolved_once(plain):
    words = ["--connectivity", "ghost", *sets(model={"blocks": "ranks"})]
    train("run", *words, "--stop-at", 2, ranks=3, status=75)
    train("run", *words, "--resume", ranks=2)
    train("three", "--connectivity", "ghost", *sets(model={"blocks": 3}))
    assert_same_bits("three/latest.h5", "run/latest.h5")
    assert run("verify", plain, *words, ranks=3)["identical"]


def test_init_crops_a_full_matrix_and_the_file_describes_the_windows(plain):
    train("full")
    words = ["--connectivity", "ghost", *sets(model={"blocks": 5, "halo": 2}, train={"steps": 0})]
    train("run", *words, *sets(train={"init": "full/latest.h5"}), ranks=3)
    stored, mask = read("run/latest.h5"), window_mask(48, 48, 5, 2)
    expected = packed(read("full/latest.h5")["layers/layer2/weight"], mask)
    assert (stored["layers/layer2/window_weight"] == expected).all()
    assert list(stored["layers/layer2/block_start"]) == [0, 9, 19, 28, 38, 48]
    assert list(stored["layers/layer2/inputs"][0]) == [*range(11), 46, 47, -1]
    neuron = run("inspect", "run", "--neuron", "layer2:3")["neuron"]
    assert neuron["inputs"] == list(np.flatnonzero(mask[3])) and neuron["window_weight"] == list(
        expected[3, :13]
    )

    again = sets(train={"init": "run/latest.h5"})
    train("copy", *words, *again, ranks=2)
    assert_same_bits("run/latest.h5", "copy/latest.h5")
    assert "other windows" in refused("train", plain, *words, *again, *sets(model={"halo": 1}))
    for ranks in (1, 3):
        run("predict", "run", "data.h5", "--layer", "layer3", "--out", f"{ranks}.h5", ranks=ranks)
    assert_same_bits("1.h5", "3.h5")
