import pandas as pd
import pytest

from botorch_genps.cli import main


def test_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["demo", "--budget", "3", "--no-progress"])
    trials = pd.read_csv("genps-demo/trials.csv")
    printed = capsys.readouterr().out
    assert trials.shape == (13, 3 + 62)
    assert trials.valid[10:].sum() >= 2
    assert "198.1" in printed
    assert f"{trials.lift_to_drag.max():.1f}" in printed
    assert (tmp_path / "genps-demo/airfoil.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "better", "worse"),
    [
        ("sphere --rows 200 --budget 30 --methods diffps-n D-bandit", "diffps-n", "D-bandit"),
        ("linear --budget 1000 --methods LOSAN OFUL", "LOSAN", "OFUL"),
        ("functions --budget 25 --methods LOSAN OFUL-paper", "LOSAN", "OFUL-paper"),
    ],
)
def test_bandit_benchmarks(tmp_path, capsys, command, better, worse):
    main(["bench", *command.split(), "--seeds", "1", "--out", str(tmp_path), "--no-progress"])
    regret = pd.read_csv(tmp_path / "trials.csv").groupby(["method", "task"]).regret.last()
    assert regret[better].median() < regret[worse].median()
    assert (tmp_path / "summary.md").read_text() in capsys.readouterr().out


def test_the_speed_benchmark_checks_its_estimate(tmp_path):
    main(["bench", "speed", "--methods", "rounds", "--budget", "300", "--out", str(tmp_path)])
    figures = pd.read_csv(tmp_path / "figures.csv", index_col="figure").value
    assert figures["error against a fresh solve after 300 rounds"] < 1e-8


def test_an_unknown_method_is_named(tmp_path):
    with pytest.raises(SystemExit, match="Unknown methods.*'best'"):
        main(["bench", "blend", "--methods", "best", "--out", str(tmp_path)])
