import pytest
from harness import finish, start


def last_numbers(program):
    """The example prints the same on any number of ranks."""
    outputs = {finish(start(program=f"tools/{program}", ranks=ranks))[0] for ranks in (1, 2, 3, 5)}
    assert len(outputs) == 1
    return [float(word) for word in outputs.pop().split()[-2:]]


def test_the_heat_solver_recovers_both_conductivities():
    assert last_numbers("heat") == pytest.approx([0.12, 0.37], abs=1e-5)


def test_a_users_own_loss_trains():
    before, after = last_numbers("own_loss")
    assert before > 0.5 and after < 0.005
