import json
import shutil

import pandas as pd
import pytest
import torch

from botorch_genps.benchmarks import Task, compare
from botorch_genps.benchmarks.reporting import markdown
from botorch_genps.benchmarks.runner import read_run
from tests.tables import DATA, circle, height, off_circle

RIVALS = ["mixture", "pool", "pca-2", "box-ei", "box-ucb", "ax", "random"]


def ring_task(name="ring", **options):
    defaults = {"evaluate": height, "validity": lambda X: off_circle(X) < 0.05, "budget": 3}
    return Task(name, circle(100), **defaults | options)


def test_every_method_starts_from_the_same_rows_and_only_valid_designs_score(tmp_path):
    batches = []

    def evaluate(X):
        batches.append(X)
        return height(X)

    trials = compare(ring_task(evaluate=evaluate), RIVALS, seeds=1, out=tmp_path, progress=False)
    starts = torch.stack([X for X in batches if len(X) == 10])
    assert (len(starts), len(starts.unique(dim=0))) == (len(RIVALS), 1)
    assert trials.best.max() <= 1.05
    assert trials.valid.all()  # Here the check is all there is to validity, and each method has it.
    assert not trials.new[trials.method == "pool"].any()
    assert trials.best[trials.method == "mixture"].max() > 0.99
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 3 * len(RIVALS)
    assert (tmp_path / "summary.md").read_text().count("\n") == 2 + len(RIVALS)


def test_a_design_that_fails_its_experiment_is_counted_and_does_not_score():
    task = ring_task(evaluate=lambda X: height(X).where(height(X) < 0.5, torch.nan), budget=20)
    trials = compare(task, ["random"], seeds=1, progress=False)
    assert 0 < trials.valid.mean() < 1
    assert trials.outcome_0.isna().equals(~trials.valid)
    assert trials.best.max() < 0.5


@pytest.mark.parametrize("ref_point", [None, (0.0, 0.0)])
def test_constraints_and_several_objectives(ref_point):
    task = ring_task(evaluate=lambda X: X, ref_point=ref_point, budget=2)
    trials = compare(task, ["mixture", "random"], seeds=1, progress=False)
    best = trials.groupby("method").best.max()
    assert best["random"] <= best["mixture"] <= (0.83 if ref_point else 1.03)


def test_an_interrupted_comparison_resumes(tmp_path):
    calls = []

    def evaluate(X):
        calls.append(X)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return height(X)

    options = {"methods": ["random"], "seeds": 3, "progress": False}
    with pytest.raises(KeyboardInterrupt):
        compare(ring_task(evaluate=evaluate), out=tmp_path, **options)
    resumed = compare(ring_task(evaluate=evaluate), out=tmp_path, **options)
    assert len(calls) == 6 + 2 * 4
    assert resumed.best.equals(compare(ring_task(), jobs=2, **options).best)


def test_an_invalid_result_is_fed_back_as_the_worst_and_a_requirement_only_bars_the_score():
    task = ring_task(requirement=lambda X: X[:, 0] < 0.5)
    X = torch.tensor([[1.0, 0], [-1, 0], [9, 9], [0.6, 0.8]], dtype=torch.float64)
    assert task.as_feedback(task.measure(X))[:, 0].tolist() == pytest.approx([0.6, -0.6, -0.6, 1])
    assert task.score(X, task.measure(X)) == pytest.approx(-0.6)


def test_a_users_text_stays_text(tmp_path):
    compare(ring_task("=$a^{$|../x"), ["random"], seeds=1, out=tmp_path, progress=False)
    assert pd.read_csv(tmp_path / "trials.csv").task[0] == "'=$a^{$|../x"
    assert r"\<b\>\|" in markdown(pd.DataFrame({"a": ["<b>|"]}))


def test_format_version_1_opens_and_other_files_are_named(tmp_path):
    run = read_run(DATA / "v1-run.json")
    assert (list(run["round"]), set(run.method)) == ([1, 2, 3], {"random"})
    assert run.best.equals(compare(ring_task(), ["random"], seeds=1, progress=False).best)
    path = shutil.copy(DATA / "v1-run.json", tmp_path / "run.json")
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="newer"):
        read_run(path)
    path.write_text("{")
    with pytest.raises(ValueError, match="damaged"):
        read_run(path)
