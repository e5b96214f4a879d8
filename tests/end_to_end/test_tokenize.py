"""ganglion-tokenize reads plain text, and names whatever else it is given."""

import gzip
import io
import sys
from pathlib import Path

import pytest
from ganglion_tools.language import tokenizing
from tokenizers import Tokenizer, models, pre_tokenizers

TEXT = "un\ncafé un\n"
RECORDS = b'{"text": "un"}\n{"text": "un un"}\n'


@pytest.fixture
def tokenize(monkeypatch, capsys):
    """Runs the command on some bytes, and gives all that it prints."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "un": 1, "café": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    Path("model").mkdir()
    tokenizer.save("model/tokenizer.json")

    def call(content, *options, name="text.txt", out="-", status=0):
        if name == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        else:
            Path(name).write_bytes(content)
        monkeypatch.setattr(sys, "argv", ["ganglion-tokenize", "model", name, out, *options])
        with pytest.raises(SystemExit) as ending:
            sys.exit(tokenizing.main() or 0)
        assert ending.value.code == status
        return "".join(capsys.readouterr()).strip()

    return call


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_or_the_option_gives_the_encoding(tokenize, encoding):
    assert tokenize(("\ufeff" + TEXT).encode(encoding)) == "1,2,1"
    assert tokenize(TEXT.encode(encoding), "--encoding", encoding) == "1,2,1"


def test_an_encoding_is_never_guessed(tokenize):
    assert tokenize(TEXT.encode("cp1252"), "--encoding", "cp1252") == "1,2,1"
    for content, place in {
        TEXT.encode("cp1252"): "text.txt: line 2 ",
        TEXT.encode("utf-16")[:-1]: "text.txt: line 2 ",
        "un\n".encode("utf-16-le"): "text.txt: line 1 ",
    }.items():
        message = tokenize(content, status=2)
        assert place in message and "--encoding" in message
    assert "--encoding is klingon" in tokenize(b"un", "--encoding", "klingon", status=2)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("data.CSV", b"text,label\nun,1\n", "a table"),
        ("-", b"PAR1\x15\x04\x15PAR1", "Parquet"),
        ("data.txt", RECORDS, "OUT must end in .h5"),
        ("-", RECORDS.decode().encode("utf-16"), "OUT must end in .h5"),
        ("data", b'[\n {"text": "un un"}\n]', "OUT must end in .h5"),
        ("data.jsonl", b'{"words": "un"}', "a record needs messages"),
        ("text.txt.gz", gzip.compress(b"un", mtime=0), "gzip"),
        ("paper", b"%PDF-1.4\n", "PDF"),
    ],
)
def test_what_is_not_plain_text_is_refused_by_name(tokenize, name, content, kind):
    assert kind in tokenize(content, name=name, out="tokens.npy", status=2)
    assert not Path("tokens.npy").exists()


def test_a_text_may_hold_json(tokenize):
    assert tokenize(b'{"a":1}\nun') == "0,1"
    assert tokenize(b'{"a":1}', name="-") == "0"
    assert tokenize(b"[1] un") == "0,1"
    assert tokenize(RECORDS, "--plain", name="data.jsonl") == "0,0,0,0,0"


def test_the_spare_tokens_of_a_model_have_no_text(tokenize):
    assert "tokens 0 to 2" in tokenize(b"1,7,2", "--decode", status=2)
    Path("model/config.json").write_text('{"vocab_size": 8}')
    assert tokenize(b"1,7,2", "--decode") == "un café"
    assert "tokens 0 to 7" in tokenize(b"1,8,2", "--decode", status=2)


def test_the_text_is_not_replaced(tokenize):
    Path("link").symlink_to(".")
    for out in ("text.txt", "link/text.txt"):
        tokenize(b"un", out=out, status=2)
        assert Path("text.txt").read_text() == "un"
