"""Answers the requests of Ganglion's `generate`, which has no tokenizer of its own.

A request and its answer are each one line of JSON. The first request also has `pretrained`, the
model's record. An answer may be {"error": ...} in place of those below.

    {"text": ..., "chat": ...} or {"messages": "[...]"}  ->  {"tokens": [...]}
    {"before": [...], "tokens": [...]}                   ->  {"text": ...}
"""

import json
import sys
from os.path import commonprefix
from typing import Any

from ..errors import GanglionError
from .chat import messages_in
from .pretrained import Pretrained
from .tokenizer import ModelTokenizer


class TokenizerServer:
    def __init__(self) -> None:
        self.tokenizer: ModelTokenizer | None = None

    def open(self, record: str) -> ModelTokenizer:
        if self.tokenizer is None:
            with Pretrained.parse(record).folder() as folder:
                self.tokenizer = ModelTokenizer(folder)
        return self.tokenizer

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        tokenizer = self.open(request.get("pretrained", ""))
        if "tokens" in request:
            before = tokenizer.decode(request["before"], special=False)
            whole = tokenizer.decode(request["before"] + request["tokens"], special=False)
            return {"text": whole[len(commonprefix([before, whole])) :]}
        if "messages" in request:
            messages = messages_in(json.loads(request["messages"]))
        elif request["chat"]:
            messages = [{"role": "user", "content": request["text"]}]
        else:
            return {"tokens": tokenizer.encode(request["text"])}
        return {"tokens": tokenizer.encode_prompt(messages)}

    def __call__(self, line: str | bytes) -> str:
        try:
            return json.dumps(self.answer(json.loads(line)))
        except (GanglionError, ValueError, OSError) as error:
            return json.dumps({"error": str(error).encode(errors="replace").decode()})


def serve() -> None:
    server = TokenizerServer()
    for line in sys.stdin.buffer:
        print(server(line), flush=True)
