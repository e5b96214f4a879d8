"""Turns a record of a dataset into tokens, with the weight of each as a target."""

import json
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any

from ..errors import GanglionError
from .chat import Message, messages_in
from .tokenizer import ModelTokenizer, encode_with


@dataclass
class Example:
    tokens: list[int]
    weights: list[float]


def plain_example(tokenizer: ModelTokenizer, prompt: str, completion: str) -> Example:
    """A token that the completion changes counts as one of its own."""
    tokens = tokenizer.encode(prompt + completion)
    before = tokenizer.encode(prompt) if prompt else []
    pairs = enumerate(zip(before, tokens, strict=False))
    shared = next((i for i, (a, b) in pairs if a != b), min(len(before), len(tokens)))
    if tokenizer.ends and (len(tokens) == shared or tokens[-1] != tokenizer.ends[0]):
        tokens.append(tokenizer.ends[0])
    return Example(tokens, [0.0] * shared + [1.0] * (len(tokens) - shared))


def end_of_turn(tokenizer: ModelTokenizer, tokens: list[int], places: range) -> int:
    """Just past the token that ends a turn, among those that follow its content."""
    for ends in (tokenizer.ends, tokenizer.special):
        for place in places:
            if tokens[place] in ends:
                return place + 1
    return places.start


def chat_example(
    tokenizer: ModelTokenizer, messages: list[Message], tools: object, first: int, most: int | None
) -> Example:
    """Weighs the assistant's messages from number `first` on, as far as the `most` tokens go."""
    template = tokenizer.template
    text = template.render(messages, tools)
    encoding = encode_with(tokenizer.bare, text)
    tokens = list(encoding.ids)
    starts, ends = ([span[side] for span in encoding.offsets] for side in (0, 1))
    weights = [0.0] * len(tokens)
    answers = [i for i in range(first, len(messages)) if messages[i]["role"] == "assistant"]
    if not answers:
        raise GanglionError("no message has the role assistant, so there is nothing to learn")
    for number in answers:
        content = template.content_span(messages, tools, text, number)
        start = min(content.start, template.answer_start(messages, tools, text, number))
        begin = bisect_right(ends, start)
        if most is not None and begin >= most:
            break
        limit = len(text)
        if number + 1 < len(messages):
            limit = template.content_span(messages, tools, text, number + 1).start
        after = range(bisect_left(starts, content.stop), bisect_right(ends, limit))
        end = end_of_turn(tokenizer, tokens, after)
        weight = messages[number].get("weight", 1)
        if weight not in (0, 1):
            raise GanglionError(f"message {number + 1} has a weight that is neither 0 nor 1")
        weights[begin:end] = [float(weight)] * len(weights[begin:end])
    return Example(tokens, weights)


def tools_in(record: dict[str, Any]) -> object:
    tools = record.get("tools")
    try:
        return (json.loads(tools) if tools and isinstance(tools, str) else tools) or None
    except ValueError as error:
        raise GanglionError(f"tools is not JSON: {error}") from error


def example_of(
    tokenizer: ModelTokenizer, record: object, chat: bool = False, most: int | None = None
) -> Example:
    """With `chat`, a prompt and a completion that are texts are a user's message and its answer."""
    if not isinstance(record, dict):
        raise GanglionError("a record must be a JSON object")
    messages, prompt, completion, text = map(
        record.get, ("messages", "prompt", "completion", "text")
    )
    if messages is not None:
        return chat_example(tokenizer, messages_in(messages), tools_in(record), 0, most)
    if isinstance(prompt, str) and isinstance(completion, str):
        if not chat:
            return plain_example(tokenizer, prompt, completion)
        prompt = [{"role": "user", "content": prompt}]
        completion = [{"role": "assistant", "content": completion}]
    if prompt is not None and completion is not None:
        before = messages_in(prompt, "prompt")
        messages = before + messages_in(completion, "completion")
        return chat_example(tokenizer, messages, tools_in(record), len(before), most)
    if isinstance(text, str):
        return plain_example(tokenizer, "", text)
    keys = ", ".join(str(key) for key, value in record.items() if value is not None) or "no key"
    raise GanglionError(
        f"a record needs messages, a prompt with a completion, or a text, but this has {keys[:200]}"
    )
