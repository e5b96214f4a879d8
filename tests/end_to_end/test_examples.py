import pytest
from harness import finish, read, refused, run, start


def last_numbers(program):
    """The example prints the same on any number of ranks."""
    outputs = {finish(start(program=f"tools/{program}", ranks=ranks))[0] for ranks in (1, 2, 3, 5)}
    assert len(outputs) == 1
    return [float(word) for word in outputs.pop().split()[-2:]]


def test_the_heat_solver_recovers_both_conductivities():
    assert last_numbers("heat") == pytest.approx([0.12, 0.37], abs=1e-5)


def test_a_boost_mpi_program_trains_on_half_of_its_ranks():
    results = set()
    for ranks, half in ((1, 1), (4, 2), (5, 3)):
        output, _ = finish(start(program="tools/half_the_ranks", ranks=ranks))
        who, result = output.split(":")
        assert who == f"{half} of {ranks} ranks trained"
        results.add(result)
    (result,) = results
    assert float(result.split()[-1]) < 0.01


def test_a_users_own_loss_trains():
    before, after = last_numbers("own_loss")
    assert before > 0.5 and after < 0.005


def test_a_users_own_layer_trains_and_verifies():
    outputs = {finish(start(program="tools/own_layer", ranks=ranks))[0] for ranks in (1, 2, 3, 5)}
    (output,) = outputs
    assert "verified" in output and float(output.split()[-1]) < 0.1


def test_the_program_compares_and_lists_files_with_a_layer_that_it_does_not_know():
    for ranks in (1, 3):
        finish(start(f"run{ranks}", program="tools/own_layer", ranks=ranks))
    assert run("diff", "run1", "run3")["identical"]
    listed = [tensor["path"] for tensor in run("inspect", "run3/trace-00000001.h5")["tensors"]]
    assert listed.index("/layers/layer1/activation") < listed.index("/layers/bend/activation")
    assert "/layers/bend/slope_grad" in listed
    assert len(set(read("run3/latest.h5")["layers/bend/slope"])) == 64
    assert "not 'prelu'" in refused("inspect", "run3/latest.h5", "--neuron", "bend:0")
