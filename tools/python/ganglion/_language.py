"""The calls of Network that are for language models."""

import functools
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ganglion_tools import GanglionError
from ganglion_tools.digests import Array
from ganglion_tools.files import PathLike

from . import _core
from ._ranks import Ranks, library_call
from ._results import InputError, Result

if TYPE_CHECKING:
    from ganglion_tools.language.serving import TokenizerServer


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except GanglionError as error:
        raise InputError(str(error)) from error


def whole_numbers(values: Any, place: str) -> list[int]:
    try:
        given = list(values)
        numbers = [int(each) for each in given]
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{place}: tokens must be whole numbers") from error
    if any(a != b or abs(a) >= 2**63 for a, b in zip(numbers, given, strict=True)):
        raise InputError(f"{place}: tokens must be whole numbers")
    return numbers


def is_conversation(value: Any) -> bool:
    return not isinstance(value, Mapping) and any(
        isinstance(each, Mapping) and "role" in each for each in value
    )


def is_one_prompt(value: Any) -> bool:
    if isinstance(value, str | Mapping) or is_conversation(value):
        return True
    return all(
        not isinstance(each, str | Mapping | Sequence) and not np.ndim(each) for each in value
    )


def prompt_of(value: Any, place: str) -> _core.Prompt:
    if isinstance(value, Mapping):
        keys = [key for key in ("tokens", "prompt", "messages") if value.get(key) is not None]
        if len(keys) != 1:
            raise InputError(f"{place} must have one of the keys tokens, prompt and messages")
        value = value[keys[0]]
    if isinstance(value, str):
        return _core.Prompt([], value, "", place)
    if np.iterable(value) and is_conversation(value):
        return _core.Prompt([], "", json.dumps(list(value), default=str), place)
    return _core.Prompt(whole_numbers(value, place), "", "", place)


def is_sample(example: Any) -> bool:
    return isinstance(example, Mapping) and "prompt_tokens" in example


class LanguageCalls:
    _ranks: Ranks
    _session: _core.Session
    _digest: str | None

    @functools.cached_property
    def _tokenizer(self) -> "TokenizerServer":
        try:
            from ganglion_tools.language.serving import TokenizerServer
        except ImportError as error:
            raise InputError(
                f"text needs the extra `pretrained` of this package: {error}"
            ) from error
        return TokenizerServer()

    def _ask_tokenizer(self, request: str) -> str:
        try:
            return self._tokenizer(request)
        except InputError as error:
            return json.dumps({"error": str(error)})

    def generate(
        self,
        prompt: Any = "",
        *,
        tokens: Sequence[int] = (),
        count: int = 200,
        temperature: float = 1,
        top_k: int = 0,
        top_p: float = 1,
        seed: int = 1,
        window: int | None = None,
        samples: int = 1,
        stop: str | Sequence[str] = (),
        chat: bool = False,
        batch: int = 32,
    ) -> Any:
        """Continues a prompt, or each of a list of them, as `ganglion generate` does. A prompt is a
        text, a list of tokens or a list of messages.

        A result has the new `tokens`, their `text` and `logprobs`, `ended` and `prompt_tokens`. One
        prompt gives one result. A list, or more than one sample, gives a list with the `samples`
        of each prompt in turn."""
        with library_call():
            with self._ranks.agreed("generate"):
                if not np.iterable(prompt):
                    raise InputError("a prompt is a text, a list of tokens or a list of messages")
                if len(prompt) > 0 and len(tokens) > 0:
                    raise InputError("give either a prompt or tokens, and not both")
                given = tokens if len(tokens) > 0 else prompt
                is_one = is_one_prompt(given)
                if is_one:
                    prompts = [prompt_of(given, "the prompt")]
                else:
                    prompts = [prompt_of(each, f"prompt {i}") for i, each in enumerate(given)]
                stops = [stop] if isinstance(stop, str) else list(stop)
                options = _core.GenerateOptions(
                    count, temperature, top_k, top_p, seed, window, samples, stops, chat, batch
                )
            results = [*map(Result, self._session.generate(prompts, options, self._ask_tokenizer))]
            return results[0] if is_one and samples == 1 else results

    def _example(self, given: Any, number: int) -> tuple[list[int], Array]:
        """Its tokens, and their weights before the caller's."""
        place = f"example {number}"
        if is_sample(given):
            own = whole_numbers([*given["prompt_tokens"], *given["tokens"]], place)
            return own, (np.arange(len(own)) >= len(given["prompt_tokens"])).astype("f4")
        if isinstance(given, Mapping) and "tokens" in given:
            given = given["tokens"]
        if not isinstance(given, str | Mapping) and not (
            np.iterable(given) and is_conversation(given)
        ):
            own = whole_numbers(given, place)
            return own, np.ones(len(own), "f4")
        from ganglion_tools.language.examples import example_of

        record = "" if self._tokenizer.tokenizer else self._session.pretrained()
        if not record and not self._tokenizer.tokenizer:
            raise InputError(f"{place} is text, but the model has no tokenizer; give tokens")
        key = "text" if isinstance(given, str) else "messages"
        try:
            made = example_of(
                self._tokenizer.open(record),
                dict(given) if isinstance(given, Mapping) else {key: given},
            )
        except GanglionError as error:
            raise InputError(f"{place}: {error}") from error
        return made.tokens, np.array(made.weights, "f4")

    def logprobs(self, examples: Sequence[Any]) -> list[Array]:
        """For each example, the log probability of each token after those before it, and 0 for the
        first. An example is a list of tokens, or a record as `ganglion-tokenize` takes them. It may
        also be a result of `generate`, and then only its new tokens' are given."""
        with library_call():
            with self._ranks.agreed("logprobs"):
                lists = [self._example(each, i)[0] for i, each in enumerate(examples)]
            found = self._session.logprobs([(tokens, []) for tokens in lists])
            return [
                np.array(values[len(each["prompt_tokens"]) :] if is_sample(each) else values, "f4")
                for each, values in zip(examples, found, strict=True)
            ]

    def _weighted(self, given: Any, number: int, weight: Any) -> tuple[list[int], list[float]]:
        tokens, own = self._example(given, number)
        try:
            values = np.asarray(weight, "f4")
        except (TypeError, ValueError) as error:
            raise InputError(f"example {number} has weights that are not numbers") from error
        if values.ndim == 0:
            return tokens, (own * values).tolist()
        if is_sample(given) and values.shape == (len(given["tokens"]),):
            values = np.concatenate([np.zeros(len(given["prompt_tokens"]), "f4"), values])
        if values.shape != own.shape:
            raise InputError(f"example {number} has {len(tokens)} tokens but {values.size} weights")
        return tokens, values.tolist()

    def step(self, examples: Sequence[Any], weights: Sequence[Any] | None = None) -> float:
        """Takes one step of the optimiser on all these examples, and returns its loss: the sum of
        each target's weight times its cross entropy, over the number whose weight is not 0.

        Examples are as in `logprobs`. Each has a weight for every token, or one number for all that
        it learns by default: of a result of `generate` those are the new tokens, and of a
        conversation the assistant's. Weights may be negative."""
        with library_call():
            with self._ranks.agreed("step"):
                if self._digest is None:
                    raise InputError("a callback cannot call step")
                given = [1] * len(examples) if weights is None else weights
                if len(given) != len(examples):
                    raise InputError(f"there are {len(examples)} examples but {len(given)} weights")
                batch = [self._weighted(each, i, given[i]) for i, each in enumerate(examples)]
            loss = self._session.step(batch)
            self._digest = self._session.digest()
            return loss

    def save_pretrained(self, folder: PathLike, *, adapter: bool = False) -> None:
        """Writes what `ganglion-export` does: a model for transformers, with any adapters merged
        into it, or else only the `adapter`, for peft."""
        ranks = self._ranks
        with library_call():
            with ranks.agreed(f"saving to {Path(folder)!r}"):
                if not self._session.pretrained():
                    raise InputError("the network's weights did not come from a pretrained model")
                draft = None
                if ranks.rank == 0:
                    Path(folder).mkdir(parents=True, exist_ok=True)
                    draft = tempfile.TemporaryDirectory(prefix=".ganglion-", dir=folder)
            try:
                checkpoint = Path(
                    ranks.context.broadcast(draft.name if draft else "", 0), "network.h5"
                )
                self._session.save(checkpoint)
                with ranks.agreed("the export"), as_input_errors():
                    if draft:
                        from ganglion_tools.language.exporting import export_model

                        export_model(checkpoint, folder, adapter=adapter)
            finally:
                if draft:
                    draft.cleanup()
