"""The emulator finds the mistakes that tests/support/emulator/planted.cpp makes on request."""

import signal

import pytest
from harness import ROOT, finish, start

FAULT = -signal.SIGSEGV
MISTAKES = {
    "missing-barrier": "wrong result",
    "missing-barrier-one-way": "wrong result",
    "partial-barrier": "only some threads",
    "unwritten-shared": "wrong result",
    "shared-overrun": "past its shared memory",
    "tile-reads-past-end": FAULT,
    "tile-writes-past-end": "wrote outside a buffer",
    "tile-writes-before-start": "wrote outside a buffer",
    "misaligned-load": -signal.SIGILL,
    "fresh-memory": "wrong result",
    "host-read": FAULT,
    "host-pointer": "pointer to the host's memory",
    "missing-wait": "wrong result",
    "too-many-threads": "invalid configuration",
    "too-much-shared": "invalid argument",
    "more-shared-than-opted-in": "invalid configuration",
    "missing-opt-in": "invalid configuration",
    "missing-copy-wait": "wrong result",
    "missing-copy-group": "wrong result",
    "wait-for-too-few": "wrong result",
    "wait-after-barrier": "wrong result",
    "copy-over-readers": "wrong result",
    "copy-outlives-thread": "without waiting for an asynchronous copy",
    "misaligned-copy": "copy is misaligned",
    "copy-of-12-bytes": "not of 4, 8 or 16 bytes",
    "copy-to-global": "from global to shared memory",
    "copy-reads-past-end": FAULT,
}


def outcomes(mistake):
    """The status and the message, with threads in ascending and in descending order."""
    found = []
    for order in "01":
        process = start(mistake, program="tests/planted", environment={"EMULATED_ORDER": order})
        _, message = finish(process, status=None)
        found.append((process.returncode, message))
    return found


def test_a_right_kernel_passes():
    assert outcomes("none") == [(0, "")] * 2


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught(mistake):
    sign = MISTAKES[mistake]
    caught = [
        status == sign if isinstance(sign, int) else status == 1 and sign in message
        for status, message in outcomes(mistake)
    ]
    assert caught == [not mistake.endswith("one-way"), True]


@pytest.mark.parametrize(
    "words, expected",
    [
        (["kernels", 2], "convolutions: the same bits"),
        (["nccl", 70000], "the same bytes from GPU to GPU through NCCL"),
        (["fast"], "fast math: products are within"),
        (["steps", 2, ROOT / "tests/stored/images.toml", "train.batch=9"], "the same bits"),
        (["products", 0, 70, 130, 33, 8], "| 8 | weight gradient |"),
        (["convolutions", 0, 2, 4, 5, 8, 3, 2], "| 8 of 3 × 3, stride 2 | weight gradient |"),
        (["time", 0, ROOT / "jobs/small.toml", "run.backend=cuda", "run.math=fast"], "0."),
    ],
)
def test_the_program_of_gpu_check(words, expected):
    assert expected in finish(start(*words, program="tools/gpu_check_emulated"))[0]
