"""Follows docs/tutorial.md word for word."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import BUILD, ENVIRONMENT, ROOT, TIMEOUT


def test_the_tutorial():
    page = (ROOT / "docs/tutorial.md").read_text()
    birds = {"auk": [70, 640, 1], "barn owl": [90, 330, 4], "tern": [80, 120, 6]}
    random = np.random.default_rng(0)
    lines = ["ring;span;mass;pitch;bird"]
    for ring, name in enumerate([*birds] * 50):
        sizes = (f"{size * random.normal(1, 0.05):.1f}".replace(".", ",") for size in birds[name])
        lines.append(";".join([f"A{ring}", *sizes, name]))
    Path("birds.csv").write_text("\n".join(lines))
    Path("new.csv").write_text("pitch,ring,mass,span\n6,B1,125,79\n1,B2,600,71\n")
    Path("birds.toml").write_text(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0])
    script = f'ganglion-report() {{ {sys.executable} -m ganglion_tools.report "$@"; }}\n'
    script += "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    variables = {"PATH": f"{BUILD}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT / "tools/python")}
    variables |= {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    subprocess.run(
        ["bash", "-ec", script],
        env=os.environ | ENVIRONMENT | variables,
        check=True,
        timeout=TIMEOUT,
    )
    with open("answers.csv") as file:
        assert [row[:2] for row in csv.reader(file)][1:] == [["B1", "tern"], ["B2", "auk"]]
    assert Path("runs/birds/report.html").exists()
