"""The part of a report that shows a run's digests, and the replays that have checked it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import GanglionError
from .files import PathLike, StoredFile
from .markup import Markup, abridged, note_on_abridging, table, tag


@dataclass(frozen=True)
class Replay:
    """What `ganglion replay --json` has printed."""

    steps: range
    machine: str
    first_step: int | None
    cause: str
    state: tuple[int, str] | None
    """The last step whose state it confirmed, with the digest."""


def read_replay(path: PathLike) -> Replay:
    try:
        found = json.loads(Path(path).read_bytes())
        step, parted = found["confirmed_state"], found["first_step"]
        return Replay(
            range(found["from"] + 1, found["to"] + 1),
            str(found["machine"]),
            None if parted is None else int(parted),
            str(found["cause"]),
            None if step is None else (int(step), str(found["state_digest"])),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise GanglionError(f"{path} is not the output of ganglion replay --json") from error


def verdict(replay: Replay, digests: dict[int, str]) -> str:
    if replay.state and digests.get(replay.state[0], replay.state[1]) != replay.state[1]:
        return "of another run"
    if replay.first_step is not None:
        return f"differs at step {replay.first_step:,}: {replay.cause}"
    return "confirmed"


def confirmed_steps(ranges: list[range]) -> int:
    count = end = 0
    for steps in sorted(ranges, key=lambda each: each.start):
        count += len(range(max(steps.start, end), steps.stop))
        end = max(end, steps.stop)
    return count


def digest_sections(file: StoredFile, replays: Sequence[Replay]) -> Iterator[Markup]:
    digests = file.state_digests()
    rows = [
        [f"{each.steps.start:,} to {each.steps.stop - 1:,}", verdict(each, digests), each.machine]
        for each in replays
    ]
    good = [each.steps for each in replays if verdict(each, digests) == "confirmed"]
    yield tag("h2", "Digests and replays")
    if rows:
        yield tag("p", f"Replays confirm {confirmed_steps(good):,} of {file.step:,} steps.")
        yield from note_on_abridging(len(rows), "replays")
        yield table(["Steps", "Result", "Replayed on"], abridged(rows))
    else:
        yield tag("p", "No replay is known. Give --replay the output of ganglion replay --json.")
    yield from note_on_abridging(len(digests), "digests", 10)
    if shown := abridged(list(digests.items()), 10):
        titles = ["After step", "Digest of the parameters and the optimiser's state"]
        yield table(titles, ([f"{step:,}", digest] for step, digest in shown))
