"""Real Ax clients on known problems."""

import logging

import pandas as pd
from ax.api.client import Client
from ax.api.configs import StorageConfig

from botorch_genps import LOSAN
from botorch_genps.ax import (
    attach_validity,
    confidence_strategy,
    diffps_strategy,
    parameters_from_prior,
)

logging.getLogger("ax.api.client").setLevel(logging.ERROR)

STRATEGIES = {
    "diffps": diffps_strategy,
    "losan": lambda prior, **options: confidence_strategy(LOSAN, prior, **options),
}


def start(prior, strategy, objective="height", constraints=None, client=None, **experiment):
    client = client or Client()
    client.configure_experiment(**{"parameters": parameters_from_prior(prior)} | experiment)
    client.configure_optimization(objective, constraints)
    client.set_generation_strategy(strategy)
    return client


def on_circle(design):
    x, y = design["x0"], design["x1"]
    return {"height": 0.6 * x + 0.8 * y, "across": x, "up": y}


def run(client, batches, size=1, measure=on_circle):
    """The designs of some completed batches."""
    designs = []
    for _ in range(batches):
        for index, design in client.get_next_trials(size).items():
            outcomes = measure(design)
            client.complete_trial(index, {m: outcomes[m] for m in client._experiment.metrics})
            designs.append(design)
    return pd.DataFrame(designs)


def designs_of(client):
    trials = client._experiment.trials.values()
    return pd.DataFrame([trial.arm.parameters for trial in trials]).sort_index(axis=1)


def not_too_hot(X):
    return X[:, 5] < 225


def taste(design):
    return {"taste": 3 * design["cocoa"] * design["sugar"] - (design["heat"] - 205) ** 2 / 2000}


def lab_day(client):
    """Suggest four trials; report those of earlier days, and two of today's. A fifth fail."""
    client.get_next_trials(4)
    running = [t for t in client._experiment.trials.values() if t.status.is_running]
    for trial in running[:-2]:
        if trial.index % 5 == 3:
            client.mark_trial_failed(trial.index)
        else:
            client.complete_trial(trial.index, taste(trial.arm.parameters))


def database(folder):
    return StorageConfig(url=f"sqlite:///{folder}/ax.db")


def load(folder, name, store):
    if store == "json":
        return Client.load_from_json_file(f"{folder}/{name}.json")
    return Client.load_from_database(name, database(folder))


def resume_for_a_day(folder):
    for name in STRATEGIES:
        for store in ("json", "sql"):
            client = load(folder, name, store)
            attach_validity(client, not_too_hot)
            lab_day(client)
            if store == "json":
                client.save_to_json_file(f"{folder}/{name}.json")
