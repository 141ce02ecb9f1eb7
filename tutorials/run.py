"""Run the tutorials and save their output, or with --quick only check that they run."""

import argparse
import os
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all of them")
    parser.add_argument("--quick", action="store_true", help="tiny budgets; nothing is saved")
    args = parser.parse_args()
    if args.quick:
        os.environ["SMOKE_TEST"] = "1"
    for path in args.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path.name, flush=True)
        notebook = nbformat.read(path, as_version=4)
        with tempfile.TemporaryDirectory() as scratch:
            NotebookClient(notebook, record_timing=False).execute(cwd=scratch)
        if not args.quick:
            nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
