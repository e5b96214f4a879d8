"""Network, and the calls that take a job or files."""

import functools
import tempfile
import threading
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from ganglion_tools.digests import Array
from ganglion_tools.files import PathLike
from ganglion_tools.layers import Layer, layers_in

from . import _core
from ._data import array_of, implied_settings, samples_of, training_data
from ._jobs import JobLike, changed, job_of
from ._language import LanguageCalls
from ._network_source import NetworkSource
from ._ranks import Ranks, library_call, ranks_of
from ._results import InputError, Result, RunError

# A callback may ask for a layer at every step.
parsed_model = functools.lru_cache(maxsize=4)(tomllib.loads)


def for_data(job: _core.Job, x: Any, y: Any, settings: dict[str, Any]) -> _core.Job:
    job = changed(job, settings)
    return changed(job, implied_settings(x, y, tomllib.loads(job.text()).get("data", {})))


@contextmanager
def showing_progress(ranks: Ranks, shown: bool) -> Iterator[None]:
    before, ranks.context.quiet = ranks.context.quiet, not shown
    try:
        yield
    finally:
        ranks.context.quiet = before


class Callbacks:
    """Runs a user's functions so that, if one raises on any rank, the fit ends on all of them."""

    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks
        self.failure: BaseException | None = None

    def wrap(self, function: Callable[..., object] | None) -> Callable[..., None] | None:
        def call(*arguments: Any) -> None:
            failure = None
            try:
                if function:
                    function(
                        *(Result(each) if isinstance(each, tuple) else each for each in arguments)
                    )
            except BaseException as error:
                failure = error
            self.ranks.wait_for_all("the end of a callback")
            try:
                self.ranks.share_failure(failure)
            except BaseException as error:
                self.failure = error
                raise

        return call if self.ranks.context.max(function is not None) else None


Sizes = int | Sequence[int]


class Network(LanguageCalls):
    """A model's weights, split over the ranks, and the run that trains them.

    Every method is collective: all ranks call it with the same arguments and the same whole data,
    and get the same result. Data is a NumPy array or anything that converts to one, a pandas
    DataFrame, or the path of a file that the program reads.
    """

    _first_weights: object = None  # the temporary folder that the job's train.init lies in

    def __init__(self, job: JobLike, *, comm: Any = None, **settings: Any) -> None:
        """`job` is a job file, or a dict of the same form. `comm` is an mpi4py communicator; by
        default all ranks take part. Keywords override the job's keys, as in `seed=3`."""
        with library_call():
            ranks = ranks_of(comm)
            with ranks.agreed("making a Network"):
                parsed = job_of(job, settings)
            self._adopt(ranks, parsed, _core.Session.start(ranks.context, parsed))

    def _adopt(self, ranks: Ranks, job: _core.Job, session: _core.Session) -> None:
        self._ranks, self._job, self._session = ranks, job, session
        self._digest: str | None = session.digest()  # None during a fit

    @classmethod
    def from_torch(
        cls, module: Any, shape: Sizes | Mapping[str, Sizes], *, comm: Any = None, **settings: Any
    ) -> Self:
        """Takes the layers and weights of a PyTorch module whose samples have this shape, or a
        dict of shapes for several inputs. The weights are those of rank 0's module."""

        def write(folder: str) -> Path:
            from ganglion_tools.pytorch import from_torch

            return from_torch(module, shape, folder)

        return cls._from_import("Network.from_torch", write, comm, settings)

    @classmethod
    def from_pretrained(
        cls,
        model: PathLike,
        *,
        positions: int | None = None,
        precision: str | None = None,
        classes: int | Sequence[str] | None = None,
        comm: Any = None,
        **settings: Any,
    ) -> Self:
        """Imports a model by its name on Hugging Face, or from a folder, as
        `ganglion-import` does. It also takes the folder of an earlier import, which is quicker.
        `classes`, a number or names, gives a classifier a new head. Other keywords override the
        job's keys, as in `lora={"rank": 8}`."""

        def write(folder: str) -> Path:
            from ganglion_tools.language.importing import import_model
            from ganglion_tools.language.pretrained import is_import

            if not is_import(model):
                return import_model(model, folder, positions, classes=classes)
            if classes is not None:
                raise InputError(f"{model} is an import, which has its head; leave classes out")
            return Path(model, "job.toml")

        settings |= {"model.input": positions, "precision": precision}
        return cls._from_import("Network.from_pretrained", write, comm, settings)

    @classmethod
    def _from_import(
        cls, call: str, write: Callable[[str], Path], comm: Any, settings: dict[str, Any]
    ) -> Self:
        """Rank 0 calls `write` with a temporary folder, and that returns a job file."""
        with library_call():
            ranks = ranks_of(comm)
            # Other nodes are likelier to see the current folder than this one's temporary files.
            with ranks.agreed(call):
                folder, job = None, ""
                if ranks.rank == 0:
                    folder = tempfile.TemporaryDirectory(
                        prefix=".ganglion-", dir="." if ranks.size > 1 else None
                    )
                    try:
                        job = str(write(folder.name).resolve())
                    except ValueError as error:
                        raise InputError(str(error)) from error
            network = cls(ranks.context.broadcast(job, 0), comm=comm, **settings)
            network._first_weights = folder
            return network

    def __repr__(self) -> str:
        return f"<Network of {len(self.layers)} layers on {self.ranks} ranks, at step {self.steps}>"

    @property
    def rank(self) -> int:
        """This process's rank among the network's."""
        return self._ranks.rank

    @property
    def ranks(self) -> int:
        """The number of ranks that share the network."""
        return self._ranks.size

    @property
    def job(self) -> dict[str, Any]:
        """A copy of the job, with its defaults written out."""
        return tomllib.loads(self._job.text())

    @property
    def digest(self) -> str:
        """The text that `ganglion train` prints; equal digests mean equal parameters. Reading it
        is collective only inside a callback."""
        with library_call():
            if self._digest is None:
                self._ranks.meet("reading the digest")
            return self._digest or self._session.digest()

    @property
    def steps(self) -> int:
        """The steps that the current run has done."""
        return self._session.steps()

    @property
    def losses(self) -> Array:
        """The loss of each of those steps."""
        with library_call():
            return np.array(self._session.losses(), "f4")

    @property
    def classes(self) -> list[str]:
        """The names of the classes in the order of the outputs; empty if the data had none."""
        return self._session.classes()

    @property
    def layers(self) -> list[Layer]:
        """All layers, in order."""
        model = parsed_model(self._session.model_text())
        source = functools.partial(NetworkSource, self._session, self._ranks)
        return list(layers_in(model, lambda keys: source(keys["name"])).values())

    def layer(self, name: str) -> Layer:
        """The layer of this name."""
        self._session.layer(name)  # which refuses an unknown name
        return next(layer for layer in self.layers if layer.name == name)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        *,
        validation: Any = None,
        test: Any = None,
        out: PathLike | None = None,
        resume: bool = False,
        stop_at: int | None = None,
        after_step: Callable[[int, float], object] | None = None,
        after_evaluation: Callable[[int, str, Result], object] | None = None,
        keep_gradients: bool = False,
        progress: bool = True,
        **settings: Any,
    ) -> Result:
        """Trains as `ganglion train` does, and returns its result.

        With no `x`, it reads the job's data. If `x` is a DataFrame, `y` may name its column of
        targets. `validation` and `test` are pairs (x, y), DataFrames or files. `out` is a run
        folder, which `resume` continues. Other keywords override the job's keys for this call.

        `epochs` and `steps` count from the start of the run. A later fit with the same data and
        settings continues that run, and any other starts a new one from the current weights.

        `after_step(step, loss)` and `after_evaluation(step, "validation" or "test", scores)` may
        read the network, and may call `request_stop`. Ctrl-C ends the step, saves to `out`, and
        raises KeyboardInterrupt on every rank.
        """
        ranks = self._ranks
        with library_call(), showing_progress(ranks, progress):
            with ranks.agreed("fit"):
                if self._digest is None:
                    raise InputError("a callback cannot call fit")
                job = for_data(self._job, x, y, {"dir": out, **settings})
                data = training_data(x, y, validation, test)
            callbacks = Callbacks(ranks)
            functions = callbacks.wrap(after_step), callbacks.wrap(after_evaluation)
            catches = threading.current_thread() is threading.main_thread()
            self._digest = None
            if catches:
                _core.catch_interrupts()
            try:
                result = Result(
                    self._session.fit(job, data, resume, stop_at, keep_gradients, *functions)
                )
                self._digest = result.digest
            except (InputError, RunError) as error:
                if error.on_all_ranks or ranks.size == 1:
                    self._digest = self._session.digest()
                if callbacks.failure:
                    raise callbacks.failure from None
                raise
            finally:
                was_interrupted = catches and _core.release_interrupts()
            if ranks.context.max(was_interrupted):
                raise KeyboardInterrupt
            return result

    def _predict(
        self, x: Any, layer: str, output: str, probabilities: bool
    ) -> tuple[Array, list[int]]:
        with library_call():
            with self._ranks.agreed("predict"):
                samples = samples_of(x)
            values, classes = self._session.predict(samples, layer, output, probabilities)
            return array_of(values), classes

    def _for_outputs(self, output: str, predict: Callable[[str], Array]) -> Any:
        names = [] if output else list(self.job["model"].get("outputs", []))
        return {name: predict(name) for name in names} if names else predict(output)

    def predict(self, x: Any, *, layer: str = "", output: str = "") -> Any:
        """The outputs of the last layer, or of another, for each sample. The data is prepared as
        in training, and a regression's outputs are in the targets' units. A model with named
        outputs gives a dict of them, unless `output` picks one."""
        if layer:
            return self._predict(x, layer, "", False)[0]
        return self._for_outputs(output, lambda name: self._predict(x, "", name, False)[0])

    def predict_proba(self, x: Any, *, output: str = "") -> Any:
        """Each class's probability for each sample or position."""
        return self._for_outputs(output, lambda name: self._predict(x, "", name, True)[0])

    def predict_classes(self, x: Any, *, output: str = "") -> Any:
        """The class of each sample, pixel or position: by name if the classes have names. A sample
        that `data.missing` drops gets -1, or an empty name."""
        return self._for_outputs(output, lambda name: self._classes_of(x, name))

    def _classes_of(self, x: Any, output: str) -> Array:
        outputs, found = self._predict(x, "", output, False)
        if not found:
            if outputs.ndim < 3 or outputs.shape[1] < 2:
                raise InputError("the network's targets are not classes")
            return np.asarray(np.where(np.isnan(outputs[:, 0]), -1, outputs.argmax(1)))
        numbers = np.array(found).reshape(len(outputs), -1)
        numbers = numbers[:, 0] if numbers.shape[1] == 1 else numbers
        if not self.classes:
            return numbers
        if self._session.numeric_classes():
            return np.array([*map(int, self.classes), -1])[numbers]
        unnamed = map(str, range(len(self.classes), outputs.shape[-1]))
        return np.array([*self.classes, *unnamed, ""])[numbers]

    def evaluate(self, x: Any, y: Any = None) -> Result:
        """The loss and the other scores of the samples that have targets."""
        with library_call():
            with self._ranks.agreed("evaluate"):
                samples = samples_of(x, y)
            return Result(self._session.evaluate(samples))

    def save(self, checkpoint: PathLike) -> None:
        """Writes a checkpoint, which `load` and the program's commands take. It may replace an
        earlier checkpoint, but no file of the job, its data or a run folder."""
        with library_call():
            self._ranks.meet(f"saving to {Path(checkpoint)!r}")
            self._session.save(Path(checkpoint))

    def verify(self, x: Any = None, y: Any = None, *, steps: int = 10, **settings: Any) -> Result:
        """`ganglion.verify` for this network's job. It leaves the network as it is."""
        return verify_job(self._ranks, lambda: for_data(self._job, x, y, settings), x, y, steps)


def load(
    checkpoint: PathLike, *, comm: Any = None, optimizer: bool = True, **settings: Any
) -> Network:
    """The network of a checkpoint, on any number of ranks. Of a run folder it takes best.h5, or
    else the newest. Keywords override its job's keys. Without `optimizer` it takes less memory, but
    cannot continue its run."""
    with library_call():
        ranks = ranks_of(comm)
        with ranks.agreed("load"):
            job, file = _core.Job.stored(Path(checkpoint))
            job = changed(job, settings)
        network = Network.__new__(Network)
        network._adopt(ranks, job, _core.Session.load(ranks.context, job, file, optimizer))
        return network


def verify_job(
    ranks: Ranks, make_job: Callable[[], _core.Job], x: Any, y: Any, steps: int
) -> Result:
    with library_call():
        with ranks.agreed("verify"):
            job, data = make_job(), training_data(x, y, None, None)
        return Result(_core.verify(ranks.context, job, data, steps))


def verify(
    job: JobLike,
    x: Any = None,
    y: Any = None,
    *,
    steps: int = 10,
    comm: Any = None,
    **settings: Any,
) -> Result:
    """Runs a job's first steps on one rank and on all, and compares every tensor. See
    `identical`."""
    return verify_job(
        ranks_of(comm), lambda: for_data(job_of(job, settings), x, y, {}), x, y, steps
    )


def diff(
    a: PathLike,
    b: PathLike,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    all: bool = False,
    only: str | Sequence[str] = (),
) -> Result:
    """Compares two run folders, or two HDF5, NumPy or safetensors files. The result has `identical`
    and `first`. It is not collective."""
    with library_call():
        return Result(
            _core.diff(
                Path(a), Path(b), atol, rtol, all, [only] if isinstance(only, str) else list(only)
            )
        )
