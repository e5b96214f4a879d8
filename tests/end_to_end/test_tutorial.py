"""Follows docs/tutorial.md word for word."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

from harness import BUILD, ENVIRONMENT, ROOT, TIMEOUT


def test_the_tutorial():
    page = (ROOT / "docs/tutorial.md").read_text()
    for name, text in re.findall(r"`(\S+)`:\n\n```(?:toml|csv)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    # tools/test has installed the packages.
    script = f'pip() {{ :; }}; python() {{ {sys.executable} "$@"; }}\n'
    script += 'ganglion-report() { python -m ganglion_tools.report "$@"; }\n'
    script += "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    variables = {"PATH": f"{BUILD}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT / "tools/python")}
    variables |= {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    output = subprocess.check_output(
        ["bash", "-ec", script],
        env=os.environ | ENVIRONMENT | variables,
        timeout=TIMEOUT,
        stderr=subprocess.STDOUT,
        text=True,
    )
    quoted = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL)).splitlines()
    assert quoted and [line for line in quoted if line not in output] == []
    with open("answers.csv") as file:
        assert [row["class"] for row in csv.DictReader(file)] == ["Gentoo", "Chinstrap", "Adelie"]
    assert Path("runs/penguins/report.html").exists()
