"""The README's examples, and the package's public face."""

import re
import subprocess
import sys
from pathlib import Path

import botorch_genps
import botorch_genps.ax
import botorch_genps.benchmarks

ROOT = Path(__file__).parents[1]


def code_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_examples_find_the_best_design():
    scope = {}
    for block in code_of("README.md"):
        exec(block, scope)
    assert scope["experiment"](scope["best"]["x"], scope["best"]["y"]) > 0.98
    assert scope["train_Y"].max() > 0.98
    assert (scope["train_X"].norm(dim=-1) - 1).abs().max() < 0.03


def test_every_public_name_is_in_the_manual():
    page = (ROOT / "docs/api.md").read_text()
    packages = (botorch_genps, botorch_genps.ax, botorch_genps.benchmarks)
    assert [name for p in packages for name in p.__all__ if f"`{name}" not in page] == []


def test_importing_loads_neither_ax_nor_plotting():
    script = "import sys, botorch_genps; print(*{'ax', 'matplotlib', 'plotly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
