"""The `genps` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

_DESIGN_TASKS = "airfoil airfoil-unchecked airfoil-constrained airfoil-pareto curved blend"
_OTHER_TASKS = "sphere linear linear-noise linear-long functions priors speed"
_BENCH_PACKAGES = {"aerosandbox", "joblib", "matplotlib", "neuralfoil"}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "genps", description="Optimize on a learned set of valid designs."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="design an airfoil through Ax")
    demo.add_argument("--seed", type=int, default=0)
    bench = commands.add_parser("bench", help="compare methods on a task")
    tasks = f"{_DESIGN_TASKS} {_OTHER_TASKS}".split()
    bench.add_argument("task", choices=tasks, metavar="TASK", help=", ".join(tasks))
    bench.add_argument("--methods", nargs="+", help="default: the product and every baseline")
    bench.add_argument("--seeds", type=_positive, default=10, help="how many (default: 10)")
    bench.add_argument("--jobs", type=_positive, default=1, help="parallel runs, one thread each")
    bench.add_argument("--dim", type=_positive, default=64, help="sphere: the ambient dimension")
    bench.add_argument("--rows", type=_positive, default=10_000, help="sphere: the table's rows")
    bench.add_argument("--alloys", type=Path, help="priors: Citrine's MPEA_dataset.csv")
    for command, folder in ((demo, "genps-demo"), (bench, "genps-bench/TASK")):
        command.add_argument("--budget", type=_positive, help="evaluations after the initial ones")
        command.add_argument("--out", type=Path, help=f"folder for results (default: {folder})")
        command.add_argument("--no-progress", dest="progress", action="store_false")
    return parser


def _demo(args: argparse.Namespace) -> str:
    from .benchmarks.demo import run_demo

    return run_demo(args.out or Path("genps-demo"), args.budget, args.seed, args.progress)


def _bench(args: argparse.Namespace) -> str:
    from .benchmarks import bandits, comparison, fidelity, runner, sphere, tasks

    out = args.out or Path("genps-bench", args.task)
    methods = args.methods and [name for group in args.methods for name in group.split(",")]
    settings = runner.Settings(out, methods, args.seeds, args.budget, args.jobs, args.progress)
    if args.task in tasks.DESIGN_TASKS:
        _, table = comparison.run_design_task(tasks.load_task(args.task), settings)
    elif args.task in bandits.LINEAR_TASKS:
        _, table = bandits.run_linear(args.task, settings)
    elif args.task == "sphere":
        _, table = sphere.run_sphere(settings, args.dim, args.rows)
    elif args.task == "priors":
        _, table = fidelity.run_priors(settings, args.alloys)
    elif args.task == "functions":
        _, table = bandits.run_functions(settings)
    else:
        from .benchmarks.speed import run_speed  # It needs a POSIX system.

        _, table = run_speed(settings)
    return f"{table}\nResults are in {out}"


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        print(_demo(args) if args.command == "demo" else _bench(args))
    except ModuleNotFoundError as error:
        if error.name not in _BENCH_PACKAGES:
            raise
        sys.exit(f"genps: {error.name} is missing. Install the bench extra: pip install '.[bench]'")
    except (ValueError, OSError) as error:
        sys.exit(f"genps: {error}")
    except KeyboardInterrupt:
        sys.exit("genps: interrupted. A benchmark resumes when the same command is run again.")
