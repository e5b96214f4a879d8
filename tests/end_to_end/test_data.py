"""Data as people have it: an ordinary file gives the clean bits, and a doubtful one a message."""

import csv
import gzip
import io
import itertools
import os
import random
import re
import resource
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import dense, finish, read, refused, run, sets, start, train, write_arrays, write_job

NAMES = ["span", "body mass", "pitch"]
CLASSES = ["auk", "barn owl", "ĉoko"]
X = np.random.default_rng(0).integers(-40, 40, size=(14, 3)) / 8
X[3, 1] = 1234.5
Y = np.array([2, 0, 1] * 5)[:14]
HEADER = [*NAMES, "bird"]
ROWS = [[*(f"{value:g}" for value in x), CLASSES[y]] for x, y in zip(X, Y, strict=True)]


def table(rows=None, delimiter=",", end="\n", **options):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, **options)
    writer.writerows([HEADER, *ROWS] if rows is None else rows)
    return text.getvalue()


def changed(change, header=HEADER):
    return [header, *([*map(change, row[:3]), row[3]] for row in ROWS)]


def with_cell(line, column, cell):
    rows = [list(row) for row in [HEADER, *ROWS]]
    rows[line - 1][column] = cell
    return table(rows)


def commas(cell):
    return cell.replace(".", ",")


@pytest.fixture
def digest():
    write_arrays("data.h5", x=X, y=Y)
    write_job(3, [dense(5, "tanh"), dense(3)], train={"batch": 4, "lr": 1e-4})
    return train("clean")["digest"]


def given(content, **keys):
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return sets(data={"train": "t.csv", **keys})


def result(*words, folders=itertools.count(), **options):  # noqa: B008
    return train(f"run{next(folders)}", *words, **options)


NUMBERED = [[f"#{i}", *row] for i, row in enumerate(ROWS)]
ORDINARY = {
    "plain": table(),
    "gzip": gzip.compress(table().encode()),
    "BOM and CRLF": table(end="\r\n").encode("utf-8-sig"),
    "CR": table(end="\r"),
    "UTF-16 tabs": table(delimiter="\t").encode("utf-16"),
    "accents in two spellings": table().replace("ĉ", "c\u0302", 2),
    "decimal commas": table(changed(commas), ";"),
    "quoted decimal commas": table(changed(commas)),
    "thousands": table(changed(lambda cell: f"{float(cell):,.3f}")),
    "thousands by space": table(changed(lambda c: commas(c).replace("1234", "1\u00a0234")), ";"),
    "exponents and minus": table(
        changed(lambda c: f"{float(c):+.6E}".replace("-", "−", c[0] == "-"))
    ),
    "all quoted": table(quoting=csv.QUOTE_ALL).rstrip(),
    "bars and spaces": table(delimiter="|").replace("|", " | "),
    "aligned": table(delimiter=" ").replace(" -", "    -"),
    "Excel's hint": "sep=;\n" + table(delimiter=";"),
    "titles": table(
        [["Birds, 2024"], ["Site", "7", "", ""], [], HEADER, *ROWS[:5], [""] * 4, *ROWS[5:]]
    ),
    "comments": '# made by hand, "mostly\n'
    + table([HEADER, *ROWS[:5], ["#1", 2, 3, "auk"], ["# x"], *ROWS[5:]]),
    "margins": table([["", *row, ""] for row in [HEADER, *ROWS]]),
    "no header": table(ROWS),
    "savetxt": "# " + table(),
    "pandas index": table([["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))]),
    "R row names": table([HEADER, *([f"r{i}", *row] for i, row in enumerate(ROWS))], " "),
    "ids": table([["ID", *HEADER], *NUMBERED]),
    "line break in a name": table([["span\n(cm)", *HEADER[1:]], *ROWS]),
    "numbered classes": table([HEADER, *([*row[:3], y] for row, y in zip(ROWS, Y, strict=True))]),
}


def test_an_ordinary_table_gives_the_bits_of_its_numbers(digest):
    for name, content in ORDINARY.items():
        found = result(*given(content))
        assert found["digest"] == digest, (name, found["log"])
        assert "t.csv: 14 rows" in found["log"], name
    assert result(*given(table()), ranks=3)["log"].count("3 classes: auk, barn owl, ĉoko") == 1


def test_an_encoding_is_named_and_never_guessed(digest):
    content = table().replace("ĉ", "ç").encode("cp1252")
    message = refused("train", "job.toml", *given(content))
    assert "t.csv: line 2" in message and "data.encoding" in message
    assert train("model", *given(content, encoding="windows-1252"))["digest"] == digest
    expected = run("predict", "model", "t.csv", "--out", "out.csv")["loss"]
    assert predictions(content.decode("cp1252"), "--encoding", "utf-8")[0]["loss"] == expected
    job = Path("job.toml").read_text()
    Path("job.toml").write_text(job.replace("[data]\n", '[data]\nencoding = "klingon"\n'))
    assert re.search(r"job.toml:\d+: data.encoding", refused("train", "job.toml"))
    Path("job.toml").write_bytes(b"\n# caf\xe9\n" + job.encode())
    assert "line 2 is not UTF-8 text; save the job file as UTF-8" in refused("train", "job.toml")


def test_a_checkpoint_remembers_decimal_commas(digest):
    train("model", *given(table(changed(commas), "\t")))
    header = "\t".join(NAMES)
    doubtful, plain = (predictions(f"{header}\n{cell}\t2\t3")[1] for cell in ("1.250", "1250"))
    assert doubtful == plain


def test_keys_name_the_columns(digest):
    header = ["Bird", "ring", "note", *NAMES]
    rows = [[row[3], f"A{i}", "", *row[:3]] for i, row in enumerate(ROWS)]
    keys = {"label": "bird", "id": "ring", "ignore": ["note"]}
    assert result(*given(table([header, *rows]), **keys))["digest"] == digest
    assert result(*given(table(rows), label="1", id="2", ignore="3"))["digest"] == digest
    assert result(*given(table([[0, 1, 2, 3], *ROWS]), header=True))["digest"] == digest
    thousandths = table(changed(lambda cell: f"{1000 * float(cell):,.0f}"), ";")
    scaled = sets(data={"scale": 0.001, "decimal": "."})
    assert result(*given(thousandths), *scaled)["loss"] == pytest.approx(result()["loss"], rel=1e-4)
    assert "the nearest is `bird`" in refused("train", "job.toml", *given(table(), label="brid"))
    Path("x.csv").write_text(table([row[:3] for row in ROWS]))
    for header in ("", "bird\n"):
        Path("y.txt").write_text(header + "\n".join(row[3] for row in ROWS))
        assert result("--set", "data.train={x='x.csv', y='y.txt'}")["digest"] == digest


# tests/unit/data/table_test.cpp has the other causes.
BROKEN = [
    (with_cell(8, 1, ""), "line 8, column `body mass` is empty"),
    (gzip.compress(table().encode())[:-12], "truncated"),
]


def test_a_doubtful_table_gets_a_message_with_its_place(digest):
    for content, cause in BROKEN:
        message = refused("train", "job.toml", *given(content))
        assert "t.csv" in message and cause in message
    assert refused("train", "job.toml", *given(content), ranks=3) == message


def test_a_table_past_the_memory_limit_is_refused_before_it_is_read(digest):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    words = given(table())
    os.truncate("t.csv", 400 << 20)  # reading the zeros would give another error
    message = refused("train", "job.toml", *words, preexec_fn=limit_memory)
    assert "t.csv" in message and "ulimit -v" in message


def test_names_from_a_file_cannot_control_the_terminal(digest):
    content = table().replace("span", "sp\x1b[2Jan").replace("auk", "a\x1b]0;uk\x07")
    log = train("model", *given(content))["log"]
    assert "sp\\x1B[2Jan" in log and "a\\x1B]0;uk" in log and "\x1b" not in log
    assert "\x1b" not in finish(start("inspect", "model"))[0]
    message = refused("train", "job.toml", *given(content + "\x1b[1m,2,3,auk\n"))
    assert "sp\\x1B[2Jan" in message and "\x1b" not in message


def test_hdf5_as_h5py_writes_it(digest):
    """The unit tests write their files with HDF5's C library, which differs in small ways."""
    names = {"auk": 3, "barn owl": 7, "ĉoko": 9}
    with h5py.File("part.h5", "w") as file:
        file.create_dataset("x", data=X, compression="lzf", shuffle=True, fletcher32=True)
    with h5py.File("other.h5", "w") as file:
        layout = h5py.VirtualLayout(X.shape, X.dtype)
        layout[:9] = h5py.VirtualSource("part.h5", "x", X.shape)[:9]
        layout[9:] = h5py.VirtualSource("part.h5", "x", X.shape)[9:]
        file.create_virtual_dataset("x", layout)
        file["y"] = np.array([*names.values()], h5py.enum_dtype(names, ">i2"))[Y]
        file["one-hot"] = np.eye(3, dtype=bool)[Y]
        file["one-hot"].attrs["classes"] = np.array([name.encode() for name in names])
    for targets in ("other.h5:/y", "other.h5:/one-hot"):
        found = result(*pair("other.h5", targets), ranks=2)
        assert found["digest"] == digest
        with h5py.File(found["checkpoint"]) as file:
            assert file["data"].attrs["classes"].decode().splitlines() == CLASSES
    os.remove("part.h5")
    assert "part.h5 cannot be read" in refused("train", "job.toml", *pair("other.h5"), ranks=3)


def test_tables_in_random_forms(digest):
    draws = random.Random(1)
    for _ in range(25):
        delimiter = draws.choice(",;\t| ")
        rows = changed(draws.choice([str, commas]), draws.choice([HEADER, []]))
        for _ in range(draws.randrange(3)):
            rows.insert(draws.randrange(len(rows)), [])
        quoting = draws.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        text = draws.choice(["", "# a note\n", "Survey\n\n"]) + table(
            rows, delimiter, quoting=quoting
        )
        encoding = draws.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
        content = text.replace("\n", draws.choice(["\n", "\r\n", "\r"])).encode(encoding)
        keys = {"encoding": encoding} if encoding == "utf-16-be" else {}  # it has no mark
        assert result(*given(content, **keys))["digest"] == digest, text


def pair(x, y="data.h5"):
    return "--set", f"data.train={{x='{x}', y='{y}'}}"


def test_numpy_files_of_any_type_and_order(digest):
    for order, kind in itertools.product("CF", ["<f4", ">f4", "<f8", ">f8"]):
        np.save("x.npy", np.asarray(X, dtype=kind, order=order))
        assert result(*pair("x.npy"))["digest"] == digest
    for kind in ["u1", "i1", ">i2", "<u2", "<i4", ">u4", ">i8", "<f2"]:
        np.save("y.npy", Y.astype(kind).reshape(-1, 1))
        assert result(*pair("data.h5", "y.npy"))["digest"] == digest
    for save in (np.savez, np.savez_compressed):
        save("both.npz", x=X, y=Y, other=Y)
        assert result(*sets(data={"train": "both.npz"}))["digest"] == digest
    assert result(*pair("both.npz:/x", "both.npz:/other"))["digest"] == digest
    for values in (X.astype("f2"), (X * 8).astype("i2"), X > 0):
        np.save("x.npy", values)
        write_arrays("x.h5", x=values)
        write_arrays("wide.h5", x=values.astype("f8"))
        assert len({result(*pair(x))["digest"] for x in ("x.npy", "x.h5", "wide.h5")}) == 1


def test_broken_numpy_files(digest):
    def saved(values, save=np.save):
        file = io.BytesIO()
        save(file, values)
        return file.getvalue()

    archive = bytearray(saved(X, lambda file, x: np.savez(file, x=x)))
    archive[300] ^= 1
    for content, cause in [
        (saved(X)[:-1], "shorter than its header says"),
        (saved(X).replace(b"(14, 3), }      ", b"(14, 3000000000)"), "shorter than its header"),
        (saved(X) + b"x", "longer"),
        (saved(X)[:30], "inside its header"),
        (saved(X.astype(complex)), "'<c16'"),
        (saved(X.astype(object)), "does not hold real numbers"),
        (saved(np.where(X == 1234.5, np.inf, X)), "sample 3, feature 1 is not finite"),
        (saved(X, np.savez), "it holds /arr_0"),
        (saved(X, np.savez)[:-30], "truncated or damaged"),
        (bytes(archive), "CRC"),
    ]:
        Path("x.npy").write_bytes(content)
        message = refused("train", "job.toml", *pair("x.npy"))
        assert "x.npy" in message and cause in message


@pytest.mark.parametrize("kind", ["u1", "f4"])
def test_images_with_their_channels_last_are_turned(kind):
    images = np.random.default_rng(0).integers(9, size=(14, 3, 4, 5)).astype(kind)
    write_arrays("data.h5", x=images, y=Y)
    np.savez("last.npz", x=np.asfortranarray(images.transpose(0, 2, 3, 1)), y=Y)
    write_job([3, 4, 5], [{"type": "conv", "filters": 2, "kernel": 2}, dense(3)])
    turned = result(*sets(data={"train": "last.npz"}))
    assert turned["digest"] == train("first")["digest"] and "channels last" in turned["log"]
    for name in ("data.h5", "last.npz"):
        run("predict", "first", name, "--out", f"{name}.csv")
    assert Path("data.h5.csv").read_text() == Path("last.npz.csv").read_text()


def predictions(content, *words, **options):
    Path("new.csv").write_text(content)
    score = run("predict", "model", "new.csv", "--out", "out.csv", *words, **options)
    with open("out.csv") as file:
        return score, list(csv.DictReader(file))


def test_predict_matches_columns_by_name_and_gives_class_names(digest):
    Path("test.csv").write_text(table([row[::-1] for row in [HEADER, *ROWS[:2]]], ";"))
    words = sets(data={"standardize": True, "test": "test.csv"})
    trained = train("model", *given(table(), label="bird"), *words)
    assert predictions(Path("test.csv").read_text())[0]["loss"] == trained["test_loss"]
    score, expected = predictions(table())
    assert list(expected[0]) == ["id", "class", *(f"p_{name}" for name in CLASSES)]
    right = [row["class"] == own[3] for row, own in zip(expected, ROWS, strict=True)]
    assert score["accuracy"] == pytest.approx(np.mean(right))
    shuffled = [[row[2].upper(), "x", row[0], row[1]] for row in [HEADER, *ROWS]]
    for content in (table(shuffled), table([row[:3] for row in ROWS])):
        score, found = predictions(content, ranks=2)
        assert found == expected and "loss" not in score
    for content, cause in [
        (table([row[1:] for row in [HEADER, *ROWS]]), "no column `span`"),
        (table(ROWS), "no column `bird`"),
        (with_cell(4, 3, "barn owls"), "line 4, column `bird` has the class `barn owls`"),
    ]:
        Path("new.csv").write_text(content)
        assert cause in refused("predict", "model", "new.csv", "--out", "out.csv")


def test_text_stays_text_and_names_are_stored(digest):
    train("model", *given(table().replace("auk", "=1+1").replace("barn owl", '"a ""b"", c"')))
    ids = ["@cmd", "-7", "+x", *map(str, range(11))]
    content = table(
        [["id", *NAMES], *([own, *row[:3]] for own, row in zip(ids, ROWS, strict=True))]
    )
    _, rows = predictions(content)
    assert [row["id"] for row in rows[:3]] == ["'@cmd", "-7", "'+x"]
    assert {row["class"] for row in rows} <= {"'=1+1", 'a "b", c', "ĉoko"}
    run("predict", "model", "new.csv", "--out", "out.h5")
    with h5py.File("model/latest.h5") as checkpoint, h5py.File("out.h5") as out:
        assert checkpoint["data"].attrs["columns"].decode().splitlines() == NAMES
        assert out.attrs["classes"].decode().splitlines() == ["=1+1", 'a "b", c', "ĉoko"]
        assert out["id"][()].decode().splitlines() == ids
    assert read("model/latest.h5").keys() == read("clean/latest.h5").keys()


def test_several_targets_and_many_columns():
    x = np.random.default_rng(0).integers(9, size=(6, 20002))
    write_arrays("data.h5", x=x[:, 2:], y=x[:, 1::-1])
    write_job(20000, [dense(2)], train={"loss": "mse"})
    content = table([[f"gene {i}" for i in range(20002)], *x])
    found = train("model", *given(content, label=["gene 1", "gene 0"]))
    assert found["digest"] == result()["digest"]
    assert (
        predictions(table([row[::-1] for row in csv.reader(content.splitlines())]))[0]["loss"] > 0
    )
