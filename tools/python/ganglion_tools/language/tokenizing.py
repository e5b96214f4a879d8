"""Makes a model's training data, with its own tokenizer and chat template.

From JSON Lines or Parquet it writes a file of examples. Each record has `messages`, a `prompt` with
its `completion`, or a `text`. For an encoder, such as BERT, it has a `text` and perhaps
a `label`.

From a plain text it writes tokens: a .npy file, an .h5 file with /x, or else numbers with commas
between them, which is what `ganglion generate` takes and prints. - is stdin or stdout.
"""

import argparse
import sys
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from ..digests import Array
from ..errors import GanglionError
from ..folders import new_files_in, refuse_present
from ..terminal import exiting_on_errors, printable
from .example_file import TOO_LONG, ExampleMaker
from .hub import folder_of
from .labelled import LabelledMaker, padding_token
from .pretrained import is_ours, record_of
from .records import Source, read_records
from .serving import serve
from .texts import TEXT_BYTES, decode, plain_text
from .tokenizer import FILES, ModelTokenizer


def open_tokenizer(model: str) -> tuple[ModelTokenizer, int | None]:
    """Also returns how many positions the model has, or its job if it has one."""
    if is_ours(model):
        record, positions = record_of(model)
        with record.folder() as folder:
            return ModelTokenizer(folder), positions
    tokenizer = ModelTokenizer(folder_of(model, FILES))
    most = tokenizer.config.get("max_position_embeddings", tokenizer.config.get("n_positions"))
    if type(most) is not int:
        return tokenizer, None
    padding = padding_token(tokenizer.config)
    return tokenizer, most if padding is None else most - padding - 1


def read_tokens(source: str, encoding: str, vocabulary: int) -> Array:
    try:
        if source.endswith(".h5"):
            with h5py.File(source) as file:
                tokens = np.ravel(file["x"])
        elif source.endswith(".npy"):
            tokens = np.ravel(np.load(source))
        else:
            text = decode(source, Source(source).read(TEXT_BYTES + 1), encoding)
            tokens = np.array(text.replace(",", " ").split(), np.int64)
    except (KeyError, ValueError, OverflowError, EOFError) as error:
        raise GanglionError(f"{source} does not hold tokens: {error}") from error
    if (wrong := np.flatnonzero(~np.isin(tokens, np.arange(vocabulary)))).size:
        raise GanglionError(
            f"{source}: position {wrong[0]} has the token {tokens[wrong[0]]}, "
            f"but the vocabulary has the tokens 0 to {vocabulary - 1}"
        )
    return tokens.astype(np.int64)


def write(out: str, content: str | list[int], inputs: list[Path]) -> None:
    text = content if isinstance(content, str) else ",".join(map(str, content)) + "\n"
    if out == "-":
        lines = text.removesuffix("\n").split("\n")
        print(*(map(printable, lines) if sys.stdout.isatty() else lines), sep="\n")
        return
    with new_files_in(Path(out).parent, inputs) as folder:
        path = folder / Path(out).name
        if isinstance(content, str) or path.suffix not in (".npy", ".h5"):
            path.write_bytes(text.encode())
        elif path.suffix == ".npy":
            np.save(path, np.array(content, np.int32))
        else:
            with h5py.File(path, "w") as file:
                file["x"] = np.array(content, np.int32)


def make_examples(options: argparse.Namespace, source: Source, maker: ExampleMaker) -> None:
    examples = maker.examples(read_records(source, options.encoding))
    first = list(islice(examples, 1 if options.show is None else options.show + 1))
    if not first or len(first) <= (options.show or 0):
        raise GanglionError(f"{source.name} has {len(first)} examples{maker.losses()}")
    if options.show is not None:
        heading, text = maker.shown(first[-1][1])
        print(printable(f"{first[-1][0]}: {heading}"), file=sys.stderr)
        print(printable(text))
    if options.out is None:
        return
    out = Path(options.out)
    if out.suffix not in (".h5", ".hdf5"):
        raise GanglionError(
            f"{source.name} has records, which become a file of examples, so OUT must end in .h5; "
            "or give --plain to tokenize every character of it"
        )
    refuse_present(out.parent, [Path(out.name)])
    with new_files_in(out.parent, []) as folder:
        each = (example for part in (first, examples) for _, example in part)
        summary = maker.write(folder / out.name, each)
    print(printable(summary + maker.losses()), file=sys.stderr)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ganglion-tokenize",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a name on Hugging Face, a folder, an import or a run")
    add("source", metavar="IN", help="with --decode, the tokens")
    add("out", metavar="OUT", nargs="?", help="with --show, it may be left out")
    add("--decode", action="store_true", help="turn tokens into text")
    add("--encoding", default="UTF-8", help="of a text with no byte order mark; by default UTF-8")
    add("--plain", action="store_true", help="take JSON or a table as text, character by character")
    add("--show", type=int, metavar="N", help="print example N, counted from 0")
    add("--chat", action="store_true", help="put a prompt and its completion in the chat template")
    add("--positions", type=int, metavar="N", help="the most tokens of an example")
    add("--too-long", choices=TOO_LONG, default=TOO_LONG[0], help="what to do with a longer one")
    options = parser.parse_intermixed_args()
    if options.out is None and options.show is None:
        parser.error("give OUT, or --show")
    if (options.show or 0) < 0 or (options.positions is not None and options.positions < 2):
        parser.error("--show must be at least 0, and --positions at least 2")
    return options


@exiting_on_errors()
def main() -> None:
    if sys.argv[1:] == ["--serve"]:
        return serve()
    options = parse_options()
    tokenizer, positions = open_tokenizer(options.model)
    inputs = [tokenizer.path, *([] if options.source == "-" else [Path(options.source)])]
    source = None if options.decode else Source(options.source)
    if source and not options.plain and source.has_records(options.encoding):
        positions = options.positions or positions
        kind = LabelledMaker if tokenizer.encoder_class else ExampleMaker
        maker = kind(tokenizer, positions, options.too_long, options.chat)
        return make_examples(options, source, maker)
    if options.show is not None or options.chat or options.positions:
        raise GanglionError("--show, --chat and --positions need JSON Lines or Parquet")
    if source:
        read = decode if options.plain else plain_text
        text = read(source.name, source.read(TEXT_BYTES + 1), options.encoding)
        return write(options.out, tokenizer.encode(text), inputs)
    tokens = read_tokens(options.source, options.encoding, tokenizer.vocabulary)
    write(options.out, tokenizer.decode(tokens.tolist()), inputs)


if __name__ == "__main__":
    main()
