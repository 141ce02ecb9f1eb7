import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
import pytest
import torch
from ax.api.client import Client
from ax.exceptions.core import UserInputError
from ax.storage.sqa_store.db import create_all_tables, get_engine, init_engine_and_session_factory

from botorch_genps import LOFAV, RandomFourierFeatures, SamplerPrior
from botorch_genps.ax import attach_user_code, attach_validity, confidence_strategy, diffps_strategy
from tests.ax import campaigns
from tests.ax.campaigns import STRATEGIES, designs_of, lab_day, not_too_hot, run, start
from tests.tables import DATA, PARTS


def with_database(folder):
    init_engine_and_session_factory(url=campaigns.database(folder).url, force_init=True)
    create_all_tables(get_engine())
    return Client(campaigns.database(folder))


def reloaded(client, folder):
    client.save_to_json_file(f"{folder}/saved.json")
    return Client.load_from_json_file(f"{folder}/saved.json")


def test_sixty_trials_with_a_restart_after_each_batch(kitchen, tmp_path):
    def begin(name, client=None):
        strategy = STRATEGIES[name](kitchen, validity=not_too_hot, seed=0, refinements=1)
        return start(kitchen, strategy, "taste", client=client, name=name)

    for name in STRATEGIES:
        begin(name).save_to_json_file(f"{tmp_path}/{name}.json")
        begin(name, with_database(tmp_path))
    empty_size = (tmp_path / "diffps.json").stat().st_size
    # Each day has a new process, forked from one that has done nothing but the imports.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["botorch_genps.ax"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as processes:
        for _ in range(15):
            processes.submit(campaigns.resume_for_a_day, tmp_path).result()

    for name in STRATEGIES:
        unbroken = begin(name)
        for _ in range(15):
            lab_day(unbroken)
        expected = designs_of(unbroken)
        assert len(expected) == 60
        assert (expected.heat < 225).all()
        assert expected[PARTS].sum(axis=1).tolist() == pytest.approx([1] * 60)
        for store in ("json", "sql"):
            found = designs_of(campaigns.load(tmp_path, name, store))
            pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert (tmp_path / "diffps.json").stat().st_size < 2 * empty_size


@pytest.mark.parametrize("strategy", STRATEGIES.values(), ids=STRATEGIES)
def test_a_loaded_client_predicts_but_waits_for_its_check(ring, tmp_path, strategy):
    def left(X):
        return X[:, 0] < 0

    client = start(ring, strategy(ring, validity=left, seed=0))
    point = [run(client, 6).iloc[0].to_dict()]
    loaded = reloaded(reloaded(client, tmp_path), tmp_path)
    assert loaded.predict(point)[0]["height"] == pytest.approx(client.predict(point)[0]["height"])
    with pytest.raises(UserInputError, match="attach_validity"):
        loaded.get_next_trials(1)
    attach_validity(loaded, left)
    assert run(loaded, 1).equals(run(client, 1))


def test_a_database_learns_of_a_check_that_came_later(ring, tmp_path):
    client = start(ring, diffps_strategy(ring), client=with_database(tmp_path), name="late")
    run(client, 1)
    attach_validity(client, lambda X: X[:, 0] < 0)
    with pytest.raises(UserInputError, match="attach_validity"):
        campaigns.load(tmp_path, "late", "sql").get_next_trials(1)


def test_other_user_code_is_asked_for_by_name(tmp_path):
    prior = SamplerPrior(lambda n: torch.nn.functional.normalize(torch.randn(n, 2).double()))
    client = start(prior, confidence_strategy(LOFAV, prior, seed=0, features=torch.sin))
    run(client, 6)
    loaded = reloaded(client, tmp_path)
    with pytest.raises(UserInputError, match=r"features=\.\.\..*prior=\.\.\."):
        loaded.get_next_trials(1)
    attach_user_code(loaded, prior=prior, features=torch.sin)
    assert run(loaded, 1).equals(run(client, 1))


def test_a_box_and_fourier_features_need_no_code(ring, tmp_path):
    features = RandomFourierFeatures(2, 16, seed=1)
    strategy = confidence_strategy(
        LOFAV, seed=0, features=features, noise_bound=1.0, norm_bound=9.0
    )
    client = start(ring, strategy)
    run(client, 6)
    assert run(reloaded(client, tmp_path), 1).equals(run(client, 1))


def test_a_newer_experiment_is_named(ring, tmp_path):
    start(ring, diffps_strategy(ring)).save_to_json_file(f"{tmp_path}/a.json")
    stored = json.loads((tmp_path / "a.json").read_text())
    stored["generation_strategy"]["nodes"][0]["format_version"] = 99
    (tmp_path / "a.json").write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        Client.load_from_json_file(f"{tmp_path}/a.json")


@pytest.mark.parametrize("name", STRATEGIES)
def test_format_version_1_opens(name):
    client = Client.load_from_json_file(DATA / f"v1-{name}.json")
    statuses = client.summarize().trial_status.value_counts().to_dict()
    assert statuses == {"COMPLETED": 5, "RUNNING": 2, "FAILED": 1}
    attach_validity(client, not_too_hot)
    lab_day(client)
    assert designs_of(client)[PARTS].sum(axis=1).tolist() == pytest.approx([1] * 12)
