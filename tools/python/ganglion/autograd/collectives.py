"""The linear operations. Each one's adjoint is its transpose."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _core
from .._ranks import Ranks, library_call, ranks_of
from .._results import InputError
from .common import Call, Part, Shape, as_array, record

Map = _core.Collective64


def make_map(ranks: Ranks, kind: str, dtype: Any, *arguments: Any) -> Map:
    maps = _core.Collective32 if dtype == torch.float32 else _core.Collective64
    made: Map = getattr(maps, kind)(ranks.context, *arguments)
    return made


def apply_maps(
    maps: Sequence[Map], inputs: Sequence[Tensor], backward: bool = False
) -> list[Tensor]:
    """Applies some maps, or their transposes, at the same time. A map may have no use for its
    input."""
    sources, results = [], []
    for each, x in zip(maps, inputs, strict=True):
        sizes = [each.input_size(), each.output_size()][:: -1 if backward else 1]
        sources.append(as_array(x)[: sizes[0]])
        results.append(torch.zeros(sizes[1], dtype=x.dtype))
        each.start(backward, sources[-1], results[-1].numpy())
    for each in maps:
        each.wait()
    return results


def linear(call: Call, kind: str, dtype: Any, shape: Shape, *arguments: Any) -> Tensor:
    """Applies one of the library's maps. `shape` is that of this rank's result."""
    made = make_map(call.ranks, kind, dtype, *arguments)
    x = call.x if call.x is not None and call.x.dtype == dtype else torch.zeros(0, dtype=dtype)
    given = () if call.x is None else call.x.shape

    def adjoint(gradient: Tensor) -> Tensor | None:
        found = apply_maps([made], [gradient], backward=True)[0]
        if call.x is None:
            return None
        return found.view(given) if found.numel() == math.prod(given) else found.new_zeros(given)

    return call.record(apply_maps([made], [x])[0].view(shape), adjoint)


def root_part(call: Call, least_axes: int) -> Part:
    part = call.parts[call.root or 0]
    call.require(
        part.dtype is not None and len(part.shape) >= least_axes,
        "the root gives no tensor, or one with too few axes",
    )
    call.needs_gradient = part.needs_gradient
    return part


def own_rows(call: Call, total: int, counts: Sequence[int] | None) -> int:
    ranks = call.ranks
    ranks.meet(f"{call.name} by {None if counts is None else list(counts)}")
    if counts is None:
        return (ranks.rank + 1) * total // ranks.size - ranks.rank * total // ranks.size
    call.require(
        len(counts) == ranks.size and sum(counts) == total and min(counts) >= 0,
        f"counts must share {total} rows among {ranks.size} ranks",
    )
    return counts[ranks.rank]


def broadcast(x: Tensor | None, root: int = 0, *, comm: Any = None) -> Tensor:
    """Gives every rank the root's `x`. The others may pass None."""
    with library_call():
        call = Call("broadcast", x, comm, root)
        part = root_part(call, 0)
        return linear(call, "broadcast", part.dtype, part.shape, math.prod(part.shape), root)


def reduce(x: Tensor, root: int = 0, *, comm: Any = None) -> Tensor:
    """Gives the root the sum of all ranks' `x`, in a fixed order."""
    with library_call():
        call = Call("reduce", x, comm, root)
        part = call.common_part()
        return linear(
            call, "reduce", part.dtype, part.shape if call.is_root else (0,), call.own_size(), root
        )


def all_reduce(x: Tensor, *, comm: Any = None) -> Tensor:
    """Gives every rank the sum of all ranks' `x`, in a fixed order."""
    with library_call():
        call = Call("all_reduce", x, comm)
        part = call.common_part()
        return linear(call, "all_reduce", part.dtype, part.shape, call.own_size())


def scan(x: Tensor, *, comm: Any = None) -> Tensor:
    """Gives each rank the sum of `x` over itself and all lower ranks."""
    with library_call():
        call = Call("scan", x, comm)
        part = call.common_part()
        return linear(call, "scan", part.dtype, part.shape, call.own_size())


def gather(x: Tensor, root: int = 0, *, comm: Any = None) -> Tensor:
    """Joins the ranks' rows on the root."""
    with library_call():
        call = Call("gather", x, comm, root)
        total, element = call.rows()
        return linear(
            call, "gather", x.dtype, (total if call.is_root else 0, *element), call.own_size(), root
        )


def all_gather(x: Tensor, *, comm: Any = None) -> Tensor:
    """Joins the ranks' rows on every rank."""
    with library_call():
        call = Call("all_gather", x, comm)
        total, element = call.rows()
        return linear(call, "all_gather", x.dtype, (total, *element), call.own_size())


def scatter(
    x: Tensor | None, root: int = 0, *, counts: Sequence[int] | None = None, comm: Any = None
) -> Tensor:
    """Shares the root's rows among the ranks: evenly, or `counts[r]` to rank r."""
    with library_call():
        call = Call("scatter", x, comm, root)
        part = root_part(call, 1)
        shape = (own_rows(call, part.shape[0], counts), *part.shape[1:])
        return linear(call, "scatter", part.dtype, shape, math.prod(shape), root)


def reduce_scatter(x: Tensor, *, counts: Sequence[int] | None = None, comm: Any = None) -> Tensor:
    """Sums all ranks' `x`, and shares the rows of the sum as `scatter` does."""
    with library_call():
        call = Call("reduce_scatter", x, comm)
        call.common_part()
        part = call.common_part(1)
        shape = (own_rows(call, part.shape[0], counts), *part.shape[1:])
        return linear(call, "reduce_scatter", part.dtype, shape, math.prod(shape))


def all_to_all(x: Tensor, counts: Sequence[int] | None = None, *, comm: Any = None) -> Tensor:
    """Sends the next `counts[r]` rows to each rank r, by default an even share, and joins what
    arrives."""
    with library_call():
        call = Call("all_to_all", x, comm)
        element, size = call.rows()[1], call.ranks.size
        with call.ranks.agreed("checking the counts"):
            rows = (
                np.diff(np.arange(size + 1) * len(x) // size)
                if counts is None
                else np.array(counts, int)
            )
            if len(rows) != size or rows.sum() != len(x) or rows.min() < 0 or 0 in element:
                raise InputError(
                    f"all_to_all: counts must share {len(x)} rows, which hold values, among "
                    f"{size} ranks"
                )
        return linear(
            call, "all_to_all", x.dtype, (-1, *element), (rows * math.prod(element)).tolist()
        )


def halo_exchange(x: Tensor, halo: int = 1, periodic: bool = False, *, comm: Any = None) -> Tensor:
    """Adds to this rank's rows the `halo` rows before and after them, whichever ranks hold those.
    Past the ends of the sequence they are zeros, unless it is periodic."""
    with library_call():
        call = Call(f"halo_exchange of {halo}{', periodic' * periodic}", x, comm)
        element = call.rows()[1]
        call.require(halo >= 0, "the halo is negative")
        shape = (len(x) + 2 * halo, *element)
        return linear(
            call,
            "halo_exchange",
            x.dtype,
            shape,
            call.own_size(),
            halo * math.prod(element),
            periodic,
        )


def send_receive(
    x: Tensor | None, to: int | None, source: int | None, tag: int = 0, *, comm: Any = None
) -> Tensor:
    """Sends `x` to one rank while it receives from another, so that a ring cannot deadlock. Either
    rank may be None. Only the ranks that send and receive take part."""
    with library_call():
        ranks, sent = ranks_of(comm), Part.of(x)
        if to is not None and x is None:
            raise InputError("there is no x to send")
        nothing = torch.zeros(0, dtype=sent.dtype)

        def maps_of(sending: Part, arriving: Part) -> dict[str, Map]:
            ends = {"receive": (arriving, source), "send": (sending, to)}
            return {
                kind: make_map(ranks, kind, part.dtype, math.prod(part.shape), peer, tag)
                for kind, (part, peer) in ends.items()
                if peer is not None
            }

        def run(
            maps: dict[str, Map], inputs: dict[str, Tensor], backward: bool = False
        ) -> dict[str, Tensor]:
            return dict(
                zip(
                    maps,
                    apply_maps(list(maps.values()), [inputs[kind] for kind in maps], backward),
                    strict=True,
                )
            )

        # The shape goes ahead of the values.
        header = torch.tensor(sent.encoded(), dtype=torch.float64)
        headers = run(
            maps_of(Part.of(header), Part.of(header)), {"send": header, "receive": header}
        )
        arriving = Part.of(nothing) if source is None else Part.decoded(headers["receive"].tolist())
        maps = maps_of(sent, arriving)
        y = run(maps, {"send": x, "receive": torch.zeros(0, dtype=arriving.dtype)}).get(
            "receive", nothing
        )
        live = {
            kind: maps[kind]
            for kind in maps
            if (sent if kind == "send" else arriving).needs_gradient
        }

        def adjoint(gradient: Tensor) -> Tensor | None:
            found = run(live, {"send": nothing, "receive": gradient}, backward=True)
            return found["send"].view(sent.shape) if "send" in found else None

        return record(x, y.view(arriving.shape), adjoint, bool(live))


def send(x: Tensor, to: int, tag: int = 0, *, comm: Any = None) -> Tensor:
    """Sends `x`, and may wait until it is received. The result is empty: add its sum to the
    objective, or use a Tape, so that the backward pass fetches the gradient."""
    return send_receive(x, to, None, tag, comm=comm)


def receive(source: int, tag: int = 0, *, comm: Any = None) -> Tensor:
    """The tensor that the rank `source` sends with this tag."""
    return send_receive(None, None, source, tag, comm=comm)
