"""Jobs from files and dicts, with keywords in place of `--set`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import tomli_w
from ganglion_tools.files import PathLike

from . import _core
from ._results import InputError

JobLike: TypeAlias = PathLike | Mapping[str, Any]

SECTIONS = _core.sections_of_keys()
NAME = "the job"


def plain(value: Any) -> Any:
    """The same value in the types that TOML has. A key whose value is None is left out."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items() if each is not None}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def inline(value: Any) -> str:
    """A value as TOML, on one line."""
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{inline(key)} = {inline(each)}" for key, each in value.items()) + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    return str(tomli_w.dumps({"value": value})).removeprefix("value = ").strip()


def overrides(settings: Mapping[str, Any]) -> list[str]:
    """A keyword is a job's key, with or without its section, as in `lr` or `layer.fc1.frozen`."""
    assignments = []
    for key, value in plain(settings).items():
        # An unknown key goes to [train], where the error suggests the nearest.
        path = key if "." in key else f"{SECTIONS.get(key, 'train')}.{key}"
        assignments.append(f"{path}={inline(value)}")
    return assignments


def changed(job: _core.Job, settings: Mapping[str, Any]) -> _core.Job:
    return job.with_overrides(NAME, overrides(settings)) if settings else job


def job_of(source: JobLike, settings: Mapping[str, Any]) -> _core.Job:
    if isinstance(source, Mapping):
        return _core.Job(tomli_w.dumps(plain(source)), NAME, overrides(settings))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a job is a file or a dict, not a {type(source).__name__}")
    return _core.Job.read(Path(source), overrides(settings))
