import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import distributed
import numpy as np
import pytest
import vinemc
from common import NORMAL, SCHOOLS, SLOW, assert_mean, assert_same_draws

DATASETS = {"a": {"y": [1, 2]}, "../b": {"y": [3]}, 7: {"y": [0, 0, 1]}}


class Counting(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        return super().submit(*arguments)


@pytest.fixture
def cluster(tmp_path):
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "local_directory": tmp_path}
    # Even without a dashboard the scheduler serves HTTP, which gets a free port on loopback.
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(**options, **loopback) as cluster, distributed.Client(cluster) as client:
        yield client


def test_each_fit_equals_a_lone_run_with_its_seed():
    fits = vinemc.sample_many(NORMAL, DATASETS, seed=1)
    assert list(fits) == list(DATASETS) and not fits.errors and len({fit.seed for fit in fits.values()}) == 3
    for key, fit in fits.items():
        assert_same_draws(fit, vinemc.Model(NORMAL, DATASETS[key]).sample(seed=fit.seed))


def test_failures_are_reported_and_stop_nothing():
    datasets = [{"y": [1]}, {"y": [1], "N": -1}, {"y": [None]}, "absent.json", 5, {"y": [2]}]
    with pytest.warns(UserWarning, match="4 of 6 fits failed"):
        fits = vinemc.sample_many(NORMAL, iter(datasets), seed=1)
    kinds = {key: type(error) for key, error in fits.errors.items()}
    assert list(fits) == [0, 5] and kinds == {1: vinemc.ModelError, 2: vinemc.ModelError, 3: OSError, 4: TypeError}


def test_untrusted_fits_warn_once():
    with pytest.warns(vinemc.UntrustedWarning, match="3 of 3 fits cannot be trusted") as caught:
        vinemc.sample_many(NORMAL, DATASETS, seed=1, draws=10)
    assert len(caught) == 1


def test_a_restart_makes_only_what_is_not_finished(tmp_path):
    vinemc.sample_many(NORMAL, {"a": DATASETS["a"], 7: DATASETS[7]}, seed=1, output=tmp_path)
    (tmp_path / "fit_7/run.json").unlink()
    with Counting() as executor:
        fits = vinemc.sample_many(NORMAL, DATASETS, seed=1, output=tmp_path, executor=executor)
        vinemc.sample_many(NORMAL, DATASETS, output=tmp_path, executor=executor)
    assert executor.submitted == 2 and sorted(os.listdir(tmp_path)) == ["fit_..%2Fb", "fit_7", "fit_a"]
    for key, expected in vinemc.sample_many(NORMAL, DATASETS, seed=1).items():
        assert_same_draws(fits[key], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": NORMAL.replace("(0, 1)", "(0, 2)")}, "another model"),
        ({"datasets": [{"y": [2]}]}, "other data"),
        ({"draws": 2000}, "other options"),
        ({"seed": 2}, "another seed"),
    ],
)
def test_a_saved_fit_of_something_else_is_neither_used_nor_lost(tmp_path, change, message):
    call = {"model": NORMAL, "datasets": [{"y": [1]}], "seed": 1, "output": tmp_path}
    vinemc.sample_many(**call)
    before = (tmp_path / "fit_0/chain_1.csv").read_bytes()
    with pytest.warns(UserWarning, match=message):
        assert not vinemc.sample_many(**call | change)
    assert (tmp_path / "fit_0/chain_1.csv").read_bytes() == before


def test_joined_chains_give_the_exact_posterior_and_are_not_made_twice(tmp_path):
    model = vinemc.Model(NORMAL, {"y": [1, 2, 3]})
    fit = vinemc.sample_chains(model, seed=1, chains=3, output=tmp_path / "chains")
    assert fit.trusted and fit["mu"].shape == (3, 1000) and len(set(fit["mu"][:, -1])) == 3
    assert_mean(fit, "mu", 1.5)
    with Counting() as executor:
        again = vinemc.sample_chains(model, seed=1, chains=3, output=tmp_path / "chains", executor=executor)
    assert executor.submitted == 0
    again.save(tmp_path / "run")
    assert_same_draws(vinemc.load(tmp_path / "run").predict(), fit.predict())


def test_chains_are_judged_together():
    assert vinemc.sample_chains(vinemc.Model(NORMAL, {"y": [1]}), seed=1, chains=8, draws=200).trusted
    two_modes = (
        "parameters { real x; } model { target += log_mix(0.5, normal_lpdf(x | -1, 0.05), normal_lpdf(x | 1, 0.05)); }"
    )
    with pytest.warns(vinemc.UntrustedWarning, match="multimodal"):
        fit = vinemc.sample_chains(vinemc.Model(two_modes), seed=1, sampler="nuts")
    assert set(np.sign(fit["x"].mean(axis=1))) == {-1, 1}


def test_a_cluster_gives_local_results_although_a_worker_is_killed(cluster, tmp_path):
    datasets = [{"work": 1000, "y": y} for y in range(8)] + [{"work": 1}]
    workers, killed = cluster.run(os.getpid), threading.Event()
    assert len(workers) == 2

    def kill_a_busy_worker_once_a_fit_is_saved():
        while not killed.wait(0.01):
            busy = [address for address, tasks in cluster.processing().items() if tasks]
            if busy and any(tmp_path.glob("fits/*/run.json")):
                os.kill(workers[busy[0]], signal.SIGKILL)
                killed.set()

    threading.Thread(target=kill_a_busy_worker_once_a_fit_is_saved, daemon=True).start()
    with pytest.warns(UserWarning, match="1 of 9 fits failed"):
        fits = vinemc.sample_many(SLOW, datasets, seed=1, executor=cluster.get_executor(), output=tmp_path / "fits")
    assert killed.is_set() and set(cluster.run(os.getpid).values()) != set(workers.values())
    assert list(fits) == list(range(8)) and isinstance(fits.errors[8], vinemc.ModelError)
    for key, expected in vinemc.sample_many(SLOW, datasets[:8], seed=1).items():
        assert_same_draws(fits[key], expected)

    model = vinemc.Model(*SCHOOLS)
    spread = vinemc.sample_chains(model, seed=1, executor=cluster.get_executor())
    assert_same_draws(spread, vinemc.sample_chains(model, seed=1))
