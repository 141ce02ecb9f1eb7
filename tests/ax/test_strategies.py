import numpy as np
import pytest
import torch
from ax.adapter.registry import Generators
from ax.api.client import Client
from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig
from ax.exceptions.core import UnsupportedError
from ax.generation_strategy.generation_node import GenerationNode
from ax.generation_strategy.generation_strategy import GenerationStrategy
from ax.generation_strategy.generator_spec import GeneratorSpec
from ax.generation_strategy.transition_criterion import MinTrials
from botorch.acquisition import (
    LogExpectedImprovement,
    UpperConfidenceBound,
    qLogNoisyExpectedImprovement,
)
from botorch.models import SingleTaskGP

from botorch_genps import LOFAV, LOSAN, OFUL, BayesianLinearModel, PoolPrior
from botorch_genps.ax import confidence_strategy, diffps_strategy, genps_node
from tests.ax.campaigns import on_circle, run, start
from tests.ax.test_client import attach, distance
from tests.generation.test_variants import other_priors
from tests.tables import circle, height


@pytest.mark.parametrize(
    "choice",
    [
        {"surrogate": LOSAN},
        {"surrogate": LOFAV},
        {"surrogate": SingleTaskGP},
        {"surrogate": lambda X, Y: BayesianLinearModel(X, Y, noise_variance=1e-3)},
        {"acquisition": qLogNoisyExpectedImprovement},
        {"acquisition": LogExpectedImprovement},
        {"acquisition": UpperConfidenceBound, "acquisition_options": {"beta": 0.5}},
    ],
)
def test_surrogates_and_acquisition_functions(ring, choice):
    client = start(ring, diffps_strategy(ring, seed=0, **choice))
    attach(client, circle(14))
    designs = run(client, 1, size=2)
    assert distance(designs, 0.6, 0.8).min() < 0.25
    assert not designs.duplicated().any()


def test_an_acquisition_function_that_cannot_meet_the_goal_is_refused(ring):
    strategy = diffps_strategy(ring, acquisition=UpperConfidenceBound)
    client = start(ring, strategy, "across", ["up >= 0"])
    attach(client, circle(6))
    with pytest.raises(UnsupportedError, match="UpperConfidenceBound cannot handle outcome"):
        client.get_next_trials(1)


@pytest.mark.parametrize("name", other_priors(None))
def test_any_prior(quick_ring, name):
    prior = other_priors(quick_ring)[name]
    designs = run(start(prior, diffps_strategy(prior, seed=0)), 10)
    assert (distance(designs, 0, 0) - 1).abs().max() < 0.03
    assert distance(designs, 0.6, 0.8).min() < 0.15


def test_as_one_node_of_a_users_strategy(ring):
    handover = MinTrials(threshold=3, transition_to="stock", use_all_trials_in_exp=True)
    stock = GenerationNode("stock", [GeneratorSpec(Generators.SOBOL)])
    nodes = [genps_node(ring, seed=0, transition_criteria=[handover]), stock]
    client = start(ring, GenerationStrategy(nodes=nodes))
    run(client, 4)
    assert list(client.summarize().generation_node) == ["GenPS"] * 3 + ["stock"]


@pytest.mark.parametrize("kind", [LOSAN, LOFAV, OFUL])
def test_optimism_over_a_box(kind):
    client = Client()
    client.configure_experiment(
        [
            RangeParameterConfig("rate", (1e-5, 1e-1), "float", scaling="log"),
            RangeParameterConfig("layers", (1, 9), "int"),
            ChoiceParameterConfig("norm", ["a", "b"], "str", is_ordered=False),
        ]
    )
    client.configure_optimization("-loss")
    client.set_generation_strategy(confidence_strategy(kind, seed=0))

    def measure(p):
        return {"loss": 900 + (np.log10(p["rate"]) + 3) ** 2 + p["layers"] / 3 + (p["norm"] == "a")}

    run(client, 18, measure=measure)
    assert client.summarize().loss.min() < 900.5


@pytest.mark.parametrize("kind", [LOSAN, LOFAV, OFUL])
def test_a_certified_model_plays_exactly_as_it_does_without_ax(kind):
    arms = circle(4)
    stated = {"features": torch.nn.Identity(), "noise_bound": 10.0, "norm_bound": 500.0}
    pool = PoolPrior(arms, repeats=True)
    client = start(pool, confidence_strategy(kind, pool, seed=0, num_initial=2, **stated))
    designs = run(client, 9, measure=lambda p: {"height": 300 * on_circle(p)["height"]})
    X = pool.to_tensor(designs)
    for t in range(2, 9):
        upper = kind(X[:t], 300 * height(X[:t]), **stated).confidence_bounds(arms)[1]
        assert torch.equal(X[t], arms[upper.argmax()])
    expected = kind(X, 300 * height(X), **stated).posterior(X[:1]).mean.item()
    assert client.predict([designs.iloc[0].to_dict()])[0]["height"][0] == pytest.approx(expected)


def test_bad_arguments_are_refused_at_once(ring):
    with pytest.raises(ValueError, match="delta"):
        confidence_strategy(LOSAN, delta=2.0)
    with pytest.raises(TypeError, match="LOSAN, LOFAV or OFUL"):
        confidence_strategy(SingleTaskGP)
    with pytest.raises(TypeError, match="validity must be a function"):
        diffps_strategy(ring, validity=True)
