"""No Python tool replaces one of its inputs, or a file of a run."""

import os
from pathlib import Path

import h5py
import pytest
from ganglion_tools import GanglionError
from ganglion_tools.outputs import refuse_to_replace, writing


def stored_file(path: Path, kind: str) -> Path:
    with h5py.File(path, "w") as file:
        file.attrs["format"] = f"ganglion-{kind}"
    return path


def ways_to(path: Path, elsewhere: Path) -> list[Path]:
    """The file's path, a detour, a path through a linked folder, a symbolic and a hard link."""
    elsewhere.mkdir()
    (elsewhere / "folder").symlink_to(path.parent)
    (elsewhere / "soft").symlink_to(path)
    os.link(path.resolve(), elsewhere / "hard")
    detour = path.parent / ".." / path.parent.name / path.name
    return [path, detour, elsewhere / "folder" / path.name, elsewhere / "soft", elsewhere / "hard"]


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    run = tmp_path / "run"
    run.mkdir()
    stored_file(run / "checkpoint-00000002.h5", "checkpoint")
    stored_file(run / "trace-00000001.h5", "trace")
    (run / "latest.h5").symlink_to("checkpoint-00000002.h5")
    (run / "metrics.csv").write_text("step,epoch,loss,lr,test_loss\n")
    (run / ".lock").touch()
    (run / "listed.partial").touch()
    (run / ".ganglion-files").write_text("metrics.csv\nlisted.partial\n")
    return run


def test_an_input_is_refused_by_any_path(tmp_path: Path) -> None:
    (data := tmp_path / "data.csv").write_text("1,2\n")
    for path in ways_to(data, tmp_path / "elsewhere"):
        with pytest.raises(GanglionError, match=r"the input .*data\.csv"):
            refuse_to_replace(path, [tmp_path / "absent", data])


def test_the_files_of_a_run_are_refused_by_any_path(folder: Path, tmp_path: Path) -> None:
    for number, file in enumerate(sorted(folder.iterdir())):
        *paths, hard = ways_to(file, tmp_path / str(number))
        is_known_by_content = file.suffix in (".h5", ".csv")
        for path, inputs in [
            *((path, []) for path in paths),
            (hard, [folder] * (not is_known_by_content)),
        ]:
            with pytest.raises(GanglionError, match="run"):
                refuse_to_replace(path, inputs)


@pytest.mark.parametrize("name", ["best.h5", "checkpoint-7.h5", "trace-00000009.h5"])
def test_a_name_that_a_run_will_need_is_refused_only_in_its_folder(folder: Path, name: str) -> None:
    (folder / ".ganglion-files").unlink()  # as in a folder of the first release
    with pytest.raises(GanglionError, match="run"):
        refuse_to_replace(folder / name, [])
    refuse_to_replace(folder.parent / name, [])


def test_other_files_may_be_replaced(folder: Path, tmp_path: Path) -> None:
    h5py.File(tmp_path / "weights.h5", "w").close()
    (tmp_path / "metrics.csv").write_text((folder / "metrics.csv").read_text())
    (folder / "report.html").touch()
    for path in (tmp_path / "weights.h5", folder / "report.html", Path(os.devnull)):
        refuse_to_replace(path, [folder])


def test_a_file_is_written_whole_under_the_umask(tmp_path: Path) -> None:
    out, before = tmp_path / "out", os.umask(0o027)
    try:
        with writing(out, []) as draft:
            draft.write_text("first")
    finally:
        os.umask(before)
    with pytest.raises(KeyError), writing(out, []) as draft:
        draft.write_text("second")
        raise KeyError
    assert (out.read_text(), out.stat().st_mode & 0o777) == ("first", 0o640)
    assert list(tmp_path.iterdir()) == [out]
