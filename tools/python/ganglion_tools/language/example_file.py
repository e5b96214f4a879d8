"""Writes a file of examples from records, and shows an example to a person."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import h5py
import numpy as np

from ..errors import GanglionError
from .examples import Example, example_of
from .records import Records
from .tokenizer import ModelTokenizer

TOO_LONG = ("refuse", "cut", "drop")
PIECE = 2**20


@dataclass
class ExampleMaker:
    tokenizer: ModelTokenizer
    positions: int | None
    too_long: str = TOO_LONG[0]
    chat: bool = False
    cut: int = 0
    dropped: int = 0
    without_targets: int = 0

    def examples(self, records: Records) -> Iterator[tuple[str, Example]]:
        """Each comes with its place. One that has no target is left out."""
        for place, record in records:
            try:
                example = example_of(self.tokenizer, record, self.chat, self.positions)
            except GanglionError as error:
                raise GanglionError(f"{place}: {error}") from error
            if self.positions is not None and len(example.tokens) > self.positions:
                if not self.keeps_long(place, len(example.tokens)):
                    continue
                del example.tokens[self.positions :], example.weights[self.positions :]
            if any(example.weights[1:]):
                yield place, example
            else:
                self.without_targets += 1

    def keeps_long(self, place: str, length: int) -> bool:
        """Whether an example that is too long is to be cut, and not dropped."""
        if self.too_long == "refuse":
            raise GanglionError(
                f"{place} has {length:,} tokens, and the limit is {self.positions:,}. Give "
                "--too-long cut or --too-long drop, or raise --positions here and model.input in "
                "the job"
            )
        self.dropped += self.too_long == "drop"
        self.cut += self.too_long == "cut"
        return self.too_long == "cut"

    def write(self, path: Path, examples: Iterable[Example]) -> str:
        """Returns the start of a sentence that says what it has written."""
        count, tokens, targets = write_examples(path, examples)
        return f"{count:,} examples have {tokens:,} tokens, of which {targets:,} are learnt"

    def shown(self, example: Example) -> tuple[str, str]:
        """A heading, and the text of the latest example, with the learnt tokens in [[ ]]."""
        text, done, end = "", "", 0
        for is_learnt, run in groupby([False, *map(bool, example.weights[1:])]):
            end += len(list(run))
            whole = self.tokenizer.decode(example.tokens[:end])
            text += f"[[{whole[len(done) :]}]]" if is_learnt else whole[len(done) :]
            done = whole
        targets = sum(map(bool, example.weights[1:]))
        return f"{len(example.tokens)} tokens, of which the {targets} in [[ ]] are learnt", text

    def losses(self) -> str:
        """The end of a sentence that says what was cut or left out."""
        counts = {
            "cut short": self.cut,
            "dropped as too long": self.dropped,
            "left out for having no token to learn": self.without_targets,
        }
        return "".join(f"; {count:,} {what}" for what, count in counts.items() if count)


def write_examples(path: Path, examples: Iterable[Example]) -> tuple[int, int, int]:
    """Returns how many examples, tokens and targets it has written. Its lists are contiguous, which
    lets training read them in place, and so they are first collected in temporary files."""
    starts, targets = array("q", [0]), 0
    with (
        tempfile.TemporaryFile(dir=path.parent) as tokens,
        tempfile.TemporaryFile(dir=path.parent) as weights,
        h5py.File(path, "w") as file,
    ):
        for example in examples:
            tokens.write(np.array(example.tokens, "i4").data)
            weights.write(np.array(example.weights, "f4").data)
            starts.append(starts[-1] + len(example.tokens))
            targets += sum(map(bool, example.weights[1:]))
        file["starts"] = np.asarray(starts)
        for name, kind, spool in (("tokens", "i4", tokens), ("weights", "f4", weights)):
            stored = file.create_dataset(name, (starts[-1],), kind)
            spool.seek(0)
            for first in range(0, starts[-1], PIECE):
                stored[first : first + PIECE] = np.frombuffer(spool.read(4 * PIECE), kind)
    return len(starts) - 1, starts[-1], targets
