"""Run under mpirun by test_launches.py. It prints the digest that the program must give too."""

import signal

import ganglion
import pytest
from harness import read

data = read("data.h5")
x, y = data["x"], data["y"]
net = ganglion.Network("job.toml")
is_last = net.rank == net.ranks - 1

with pytest.raises(ganglion.InputError, match="not real numbers"):
    net.fit(x * 1j if is_last else x, y)
with pytest.raises(ganglion.InputError, match="model.input"):
    net.predict(x[:, :3] if is_last else x)
with pytest.raises(ganglion.InputError, match="the ranks disagree"):
    net.predict(x) if is_last else net.evaluate(x, y)


def fail_on_one_rank(step, loss):
    if is_last and step == 2:
        raise KeyError("mine")
    net.layer("fc1").weights()


with pytest.raises(KeyError if is_last else ganglion.InputError):
    net.fit(x, y, after_step=fail_on_one_rank)
with pytest.raises(KeyboardInterrupt):
    net.fit(x, y, after_step=(lambda *_: signal.raise_signal(signal.SIGINT)) if is_last else None)
assert net.steps == 3

net.fit(x, y)
net.save("model.h5")
outputs, weights = net.predict(x), net.layer("fc1").neuron(36).weights()
assert (weights == read("model.h5")["layers/fc1/weight"][36]).all() and net.verify(
    steps=1
).identical

from mpi4py import MPI  # noqa: E402

half = MPI.COMM_WORLD.Split(net.rank % 2)
other = ganglion.load("model.h5", comm=half)
assert other.ranks == half.size and (other.predict(x) == outputs).all()
if is_last:
    print(net.digest)
