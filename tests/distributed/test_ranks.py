"""Runs the C++ suite in this folder at several rank counts."""

import pytest
from harness import finish, start


@pytest.mark.parametrize("ranks", [1, 2, 3, 5, 7, 9])
def test_distributed_suite(ranks):
    gpus = {"EMULATED_GPUS": str(ranks)}
    _, log = finish(start(ranks=ranks, program="tests/distributed_tests", environment=gpus))
    assert log.count("No errors detected") == ranks
