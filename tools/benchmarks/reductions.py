#!/usr/bin/env python3
"""Time and bytes of a reduction and its adjoint: both forms, and plain MPI_Allreduce."""

import argparse
import tempfile
from pathlib import Path

from launch import BUILD, launcher, machine, milliseconds, output_of, print_header, print_row

WAYS = {"derived": "Derived", "optimised": "Optimised", "mpi": "`MPI_Allreduce`"}
PROGRAM = BUILD / "tools/reduce_timing"


def bytes_sent(way: str, ranks: int, repeats: int) -> list[int]:
    """By each rank in a whole launch, as Open MPI's own monitor counts them."""
    with tempfile.TemporaryDirectory() as folder:
        monitor = {"enable": "1", "enable_output": "3", "filename": f"{folder}/rank"}
        environment = {f"OMPI_MCA_pml_monitoring_{key}": value for key, value in monitor.items()}
        output_of([*launcher(ranks), PROGRAM, way, repeats], environment)
        reports = [Path(f"{folder}/rank.{rank}.prof").read_text() for rank in range(ranks)]
    return [
        sum(int(line.split()[3]) for line in report.splitlines() if line[:2] in ("E\t", "I\t"))
        for report in reports
    ]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(machine())
    print_header(
        "Ranks", *(f"{title} {unit}" for title in WAYS.values() for unit in ("time", "bytes"))
    )
    for ranks in (2, 3, 4, 8, 16, 33):
        cells: list[object] = [ranks]
        for way in WAYS:
            pairs = zip(bytes_sent(way, ranks, 1), bytes_sent(way, ranks, 0), strict=True)
            seconds = float(output_of([*launcher(ranks), PROGRAM, way, 200]))
            cells += [milliseconds(seconds), f"{max(more - fewer for more, fewer in pairs):,}"]
        print_row(cells)


if __name__ == "__main__":
    main()
