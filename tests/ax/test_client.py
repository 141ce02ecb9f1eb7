"""Ax's `Client`, with both strategies."""

import numpy as np
import pandas as pd
import pytest
from ax.analysis.plotly.cross_validation import CrossValidationPlot
from ax.api.configs import ChoiceParameterConfig, DerivedParameterConfig, RangeParameterConfig
from ax.core.analysis_card import ErrorAnalysisCard

from botorch_genps import NoCandidateError, PoolPrior
from botorch_genps.ax import attach_validity, parameters_from_prior
from tests.ax.campaigns import STRATEGIES, designs_of, on_circle, run, start, taste
from tests.tables import PARTS, circle

pytestmark = pytest.mark.parametrize("strategy", STRATEGIES.values(), ids=STRATEGIES)


def distance(designs, x, y):
    return np.hypot(designs.x0 - x, designs.x1 - y)


def attach(client, rows, noise=lambda i: None):
    for i, (x, y) in enumerate(rows.tolist()):
        design = {"x0": x, "x1": y}
        outcomes = {m: (on_circle(design)[m], noise(i)) for m in client._experiment.metrics}
        data = {m: pair if pair[1] is not None else pair[0] for m, pair in outcomes.items()}
        client.complete_trial(client.attach_trial(design), data)


@pytest.mark.parametrize(("objective", "sign"), [("height", 1), ("-height", -1)])
def test_a_campaign_stays_on_the_prior_and_finds_the_best(ring, strategy, objective, sign):
    client = start(ring, strategy(ring, seed=0), objective)
    designs = run(client, 4, size=3)
    assert (distance(designs, 0, 0) - 1).abs().max() < 0.03
    assert client.summarize().generation_node.nunique() == 1
    best, predicted, *_ = client.get_best_parameterization()
    assert sign * on_circle(best)["height"] > 0.98
    assert predicted["height"][0] == pytest.approx(sign, abs=0.05)
    assert client.predict([best])[0]["height"][0] == pytest.approx(sign, abs=0.05)


@pytest.mark.parametrize(
    "noise", [lambda i: None, lambda i: 0.01, lambda i: 0.01 if i % 2 else None]
)
def test_attached_trials_are_used_at_once_whatever_is_known_of_the_noise(ring, strategy, noise):
    client = start(ring, strategy(ring, seed=0))
    client.complete_trial(client.attach_baseline({"x0": 0.0, "x1": 0.0}), {"height": 0.0})
    attach(client, circle(20), noise)
    assert distance(run(client, 1), 0.6, 0.8)[0] < 0.25


def test_pending_failed_and_abandoned_trials_are_not_proposed_again(strategy):
    pool = PoolPrior(circle(14), repeats=True)
    client = start(pool, strategy(pool, seed=0))
    attach(client, circle(8, seed=1))
    for _ in range(3):
        failed, abandoned, _ = client.get_next_trials(3)
        client.mark_trial_failed(failed)
        client.mark_trial_abandoned(abandoned)
    assert not designs_of(client).duplicated().any()


def test_fixed_parameters(kitchen, strategy):
    client = start(kitchen, strategy(kitchen, seed=0, num_initial=3), "taste")
    for _ in range(2):
        trials = client.get_next_trials(3, fixed_parameters={"oven": "wood", "cocoa": 0.4})
        for index, design in trials.items():
            assert (design["oven"], design["cocoa"]) == ("wood", 0.4)
            assert design["heat"] > 175
            assert sum(design[part] for part in PARTS) == pytest.approx(1)
            client.complete_trial(index, taste(design))


def test_outcome_and_parameter_constraints(ring, strategy):
    client = start(
        ring,
        strategy(ring, seed=0),
        "across",
        ["up >= 0.8"],
        parameter_constraints=["x0 + x1 >= 0"],
    )
    designs = run(client, 14)
    assert (designs.x0 + designs.x1 >= 0).all()
    assert distance(designs[-3:], 0.6, 0.8).min() < 0.1


def test_several_objectives(ring, strategy):
    client = start(ring, strategy(ring, seed=0), "across, -up")
    attach(client, circle(16))
    designs = run(client, 2, size=3)
    assert ((designs.x0 > -0.2) & (designs.x1 < 0.2)).all()
    assert designs.x0.std() > 0.1
    frontier = pd.DataFrame([point[0] for point in client.get_pareto_frontier()])
    assert len(frontier) >= 4
    assert (frontier.x0 - frontier.x1 > 0.7).all()


def test_a_changed_objective_is_seen(ring, strategy):
    client = start(ring, strategy(ring, seed=0))
    attach(client, circle(20))
    run(client, 1)
    client.configure_optimization("-height")
    assert distance(run(client, 1), -0.6, -0.8)[0] < 0.25


def test_a_search_space_written_by_hand(kitchen, strategy):
    parameters = [
        ChoiceParameterConfig("oven", ["wood", "fan"], "str", is_ordered=False),
        RangeParameterConfig("yeast", (1e-4, 1e-2), "float", scaling="log"),
        RangeParameterConfig("minutes", (40, 65), "int"),
        ChoiceParameterConfig("heat", [170.0, 190.0, 210.0], "float", is_ordered=True),
        ChoiceParameterConfig("glazed", [True], "bool"),
        ChoiceParameterConfig("cook", ["me"], "str"),
        *(RangeParameterConfig(part, (0.0, 0.7), "float") for part in PARTS[:0:-1]),
        DerivedParameterConfig("flour", "1 - sugar - butter - cocoa - nuts", "float"),
    ]
    seen = []

    def validity(X):
        seen.append(kitchen.to_frame(X))
        return X[:, 0] < 0.6

    client = start(
        kitchen, strategy(kitchen, validity=validity, seed=0), "taste", parameters=parameters
    )
    designs = run(client, 3, size=3, measure=taste)
    for frame in (designs, pd.concat(seen)):
        assert set(frame.oven) <= {"wood", "fan"}
        assert set(frame.heat) <= {170, 190, 210}
        assert frame.yeast.between(1e-4, 1e-2).all()
        assert frame.glazed.all()
        assert (frame.minutes - (130 - 0.4 * frame.heat)).abs().max() < 6
    assert designs.flour.between(-1e-9, 0.6).all()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda ps: ps[1:], "lacks .*'flour'"),
        (lambda ps: [*ps, RangeParameterConfig("salt", (0, 1), "float")], "'salt'"),
        (
            lambda ps: [
                *ps[:7],
                ChoiceParameterConfig("oven", ["gas", "sun"], "str", True),
                *ps[8:],
            ],
            "'oven'",
        ),
        (lambda ps: [*ps[:5], RangeParameterConfig("heat", (0, 9), "float"), *ps[6:]], "'heat'"),
    ],
)
def test_a_mismatch_names_the_parameter(kitchen, strategy, edit, message):
    client = start(kitchen, strategy(kitchen), parameters=edit(parameters_from_prior(kitchen)))
    with pytest.raises(ValueError, match=message):
        client.get_next_trials(1)


def test_running_out_raises_and_loses_nothing(ring, strategy):
    client = start(ring, strategy(ring, seed=0))
    before = run(client, 2, size=3)
    attach_validity(client, lambda X: X[:, 0] > 9)
    with pytest.raises(NoCandidateError, match="validity rejected"):
        client.get_next_trials(2)
    assert designs_of(client).equals(before)
    attach_validity(client, lambda X: X[:, 0] < 0)
    assert (run(client, 1, size=2).x0 < 0).all()


def test_an_exhausted_pool_does_not_fall_back_to_sobol(strategy):
    pool = PoolPrior(circle(7))
    client = start(pool, strategy(pool, seed=0))
    designs = run(client, 7)
    assert sorted(designs.x0) == sorted(circle(7)[:, 0].tolist())
    with pytest.raises(NoCandidateError, match="exhausted"):
        client.get_next_trials(1)


def test_analyses_have_no_errors_and_cross_validation_is_honest(ring, strategy):
    client = start(ring, strategy(ring, seed=0))
    attach(client, circle(12))
    run(client, 1)
    cards = [leaf for card in client.compute_analyses(display=False) for leaf in card.flatten()]
    assert [card.subtitle for card in cards if isinstance(card, ErrorAnalysisCard)] == []

    outlier = client.attach_trial({"x0": 0.0, "x1": 0.0}, arm_name="outlier")
    client.complete_trial(outlier, {"height": 50.0})
    (card,) = client.compute_analyses([CrossValidationPlot()], display=False)
    folds = card.flatten()[0].df.set_index("arm_name")
    assert abs(folds.predicted["outlier"]) < 2
