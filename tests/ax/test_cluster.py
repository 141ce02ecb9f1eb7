"""`run_trials` through submitit, with the runner that the manual shows."""

import submitit
from ax.api.client import Client

from botorch_genps.ax import parameters_from_prior
from tests.ax.campaigns import STRATEGIES, designs_of
from tests.test_docs import code_of


def test_trials_run_on_an_executor(ring, tmp_path):
    (example,) = (block for block in code_of("docs/ax.md") if "class JobRunner" in block)
    for name, strategy in STRATEGIES.items():
        client = Client()
        client.configure_experiment(parameters_from_prior(ring))
        client.configure_optimization("score")
        client.set_generation_strategy(strategy(ring, seed=0))
        scope = {
            "client": client,
            "executor": submitit.LocalExecutor(tmp_path / name),
            "simulate": lambda design: 0.6 * design["x0"] + 0.8 * design["x1"],
        }
        exec(example, scope)
        trials = client.summarize()
        assert list(trials.trial_status) == ["COMPLETED"] * 12
        assert trials.score.max() > 0.97
        assert (designs_of(client).pow(2).sum(axis=1) - 1).abs().max() < 0.06
