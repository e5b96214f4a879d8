"""ganglion-tokenize makes a file of examples from JSON Lines and Parquet."""

import gzip
import json
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from chat_models import save_tokenizer
from ganglion_tools.language import tokenizing
from harness import read

TURNS = [("system", "be kind"), ("user", "café"), ("assistant", " user "), ("user", "user")]
MESSAGES = [{"role": role, "content": text} for role, text in [*TURNS, ("assistant", "no")]]
RECORDS = [{"messages": MESSAGES}, {"prompt": "1+1=", "completion": "2"}, {"text": "a b"}]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in RECORDS)


@pytest.fixture
def tokenizer():
    return save_tokenizer("model")


@pytest.fixture
def tokenize(tokenizer, monkeypatch, capsys):
    """Runs the command, and gives all that it prints."""

    def call(content, *words, name="data.jsonl", out="out.h5", status=0):
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        Path("out.h5").unlink(missing_ok=True)
        words = ["model", name, *([out] if out else []), *map(str, words)]
        monkeypatch.setattr(sys, "argv", ["ganglion-tokenize", *words])
        with pytest.raises(SystemExit) as ending:
            sys.exit(tokenizing.main() or 0)
        printed = "".join(capsys.readouterr())
        assert ending.value.code == status, printed
        assert Path("out.h5").exists() == (status == 0 and bool(out))
        return printed

    return call


def examples():
    file = read("out.h5")
    parts = (np.split(file[name], file["starts"][1:-1]) for name in ("tokens", "weights"))
    return [(t.tolist(), w.tolist()) for t, w in zip(*parts, strict=True)]


def learnt(tokenizer, tokens, weights):
    runs = groupby(zip(tokens, weights, strict=True), lambda pair: pair[1])
    return [tokenizer.decode([token for token, _ in run]) for weight, run in runs if weight]


def test_only_the_answers_and_their_end_tokens_are_learnt(tokenize, tokenizer):
    tokenize(LINES)
    chat, pair, text = examples()
    assert tokenizer.decode(chat[0]) == tokenizer.apply_chat_template(MESSAGES, tokenize=False)
    assert learnt(tokenizer, *chat) == ["user<end>", "no<end>"]
    assert tokenizer.decode(pair[0]) == "1+1=2<end>" and learnt(tokenizer, *pair) == ["2<end>"]
    assert learnt(tokenizer, *text)[0].endswith(" b<end>")
    tokenize(json.dumps({"prompt": MESSAGES[:4], "completion": MESSAGES[4:]}))
    assert examples()[0][0] == chat[0] and learnt(tokenizer, *examples()[0]) == ["no<end>"]
    tokenize(json.dumps(RECORDS[1]), "--chat")
    assert tokenizer.decode(examples()[0][0]).startswith("<start>user\n1+1=<end>")


def test_every_way_to_save_the_records_gives_the_same_examples(tokenize):
    tokenize(LINES)
    expected = examples()
    keys = ("messages", "prompt", "completion", "text", "id")
    table = pyarrow.Table.from_pylist([dict.fromkeys(keys) | each for each in RECORDS])
    pyarrow.parquet.write_table(table, "data.parquet")
    for name, content in {
        "data.parquet": None,
        "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        "data.txt": LINES.encode("utf-16"),
        "data.jsonl.gz": gzip.compress(LINES.encode()),
        "data.json": json.dumps(RECORDS, indent=2),
    }.items():
        tokenize(content, name=name)
        assert examples() == expected, name
    assert "line 1 is not UTF-8" in tokenize(LINES.encode("cp1252"), status=2)
    tokenize(LINES.encode("cp1252"), "--encoding", "cp1252")
    assert examples() == expected


def test_a_long_example_is_refused_by_its_line_or_cut_or_dropped(tokenize):
    tokenize(LINES)
    whole = examples()
    assert "data.jsonl: line 2" in tokenize("\n" + LINES, "--positions", 50, status=2)
    tokenize(LINES, "--positions", 50, "--too-long", "drop")
    assert examples() == whole[1:]
    tokenize(LINES, "--positions", 50, "--too-long", "cut")
    assert examples() == [(tokens[:50], weights[:50]) for tokens, weights in whole]


def test_one_example_is_shown_as_the_model_sees_it(tokenize):
    shown = tokenize(LINES, "--show", 1, out=None)
    assert "1+1=" in shown and "2<end>" in shown and "kind" not in shown
    assert "has 3 examples" in tokenize(LINES, "--show", 3, out=None, status=2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "a"', "is not JSON"),
        ("[1]", "JSON object"),
        ('{"question": "a"}', "this has question"),
        ('{"messages": [{"role": "user", "content": "a"}]}', "no message has the role assistant"),
        ('{"messages": [{"from": "human", "value": "a"}]}', "has no role"),
        ('{"messages": [{"role": "user", "content": 3}]}', "no content"),
    ],
)
def test_a_bad_record_is_refused_by_its_line(tokenize, line, cause):
    message = tokenize(LINES + line, status=2)
    assert "data.jsonl: line 4" in message and cause in message
