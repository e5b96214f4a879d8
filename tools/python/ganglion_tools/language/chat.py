"""Renders a conversation with a model's own template, as transformers does."""

import json
import re
from datetime import datetime
from os.path import commonprefix
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..errors import GanglionError

Message = dict[str, Any]

# A template may mark the assistant's text with these tags, which write nothing.
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
# No text starts or ends with this, since it is no character.
PLACEHOLDER = "\ufffe"


def messages_in(value: object, key: str = "messages") -> list[Message]:
    """Checks a list of messages, and gives each a `content` that is text. A Parquet file has every
    key in every message, with null for those that it lacks."""
    if not isinstance(value, list) or not value:
        raise GanglionError(f"{key} must be a list of messages, each with a role and a content")
    messages = []
    for number, given in enumerate(value, 1):
        if not isinstance(given, dict) or not isinstance(given.get("role"), str):
            raise GanglionError(f"message {number} of {key} has no role")
        message = {name: each for name, each in given.items() if each is not None}
        content = message.get("content", "" if "tool_calls" in message else None)
        if isinstance(content, list) and all(
            isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
        ):
            content = "".join(part["text"] for part in content)
        if not isinstance(content, str):
            raise GanglionError(f"message {number} of {key} has no content that is text")
        messages.append(message | {"content": content})
    return messages


def to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter would escape the text for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class ChatTemplate:
    def __init__(self, source: object, named_tokens: dict[str, Any]) -> None:
        if isinstance(source, list):
            source = next((e.get("template") for e in source if e.get("name") == "default"), None)
        if not isinstance(source, str):
            raise GanglionError(
                "the model has no chat template. Take the model's instruction-tuned version, or "
                "give plain text: a `prompt` with its `completion`, or a `text`"
            )
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = to_json
        environment.globals |= named_tokens
        environment.globals["raise_exception"] = raise_exception
        environment.globals["strftime_now"] = datetime.now().strftime
        plain = GENERATION_TAG.sub(lambda m: f"{m[1]}{'endif' if m[2] else 'if 1'}{m[3]}", source)
        try:
            self.template = environment.from_string(plain)
        except jinja2.TemplateError as error:
            raise GanglionError(f"the model's chat template cannot be read: {error}") from error

    def render(self, messages: list[Message], tools: object = None, prompts: bool = False) -> str:
        """If it `prompts`, the text ends where the assistant's answer would start."""
        try:
            return str(
                self.template.render(
                    messages=messages, tools=tools, documents=None, add_generation_prompt=prompts
                )
            )
        except Exception as error:  # a template is a program, and may raise anything
            raise GanglionError(f"the chat template refuses the messages: {error}") from error

    def content_span(self, messages: list[Message], tools: object, text: str, number: int) -> range:
        """Where a message's content lies in the `text` of all. It is found by rendering another
        content in its place, and so holds whatever the template does to it."""
        other = [*messages]
        other[number] = messages[number] | {"content": PLACEHOLDER}
        changed = self.render(other, tools)
        if changed == text:  # as for a call of a tool, under some templates
            start = self.answer_start(messages, tools, text, number)
            return range(start, start)
        start = len(commonprefix([text, changed]))
        kept = len(commonprefix([text[start:][::-1], changed[start:][::-1]]))
        return range(start, len(text) - kept)

    def answer_start(self, messages: list[Message], tools: object, text: str, number: int) -> int:
        """Where the prompt for this message ends in `text`, or its length if it is not there."""
        prompt = self.render(messages[:number], tools, prompts=True) if number > 0 else None
        return len(prompt) if prompt is not None and text.startswith(prompt) else len(text)
