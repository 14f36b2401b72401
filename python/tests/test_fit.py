import io

import arviz
import matplotlib
import numpy as np
import pandas as pd
import pytest
import vinemc
from common import NORMAL, SCHOOLS, SEEDLINGS, assert_mean, assert_same_draws, command

matplotlib.use("agg")


@pytest.fixture(scope="module")
def seedlings():
    return vinemc.Model(SEEDLINGS / "model.vmc", pd.read_csv(SEEDLINGS / "data.csv")).sample(seed=1)


def test_a_saved_fit_serves_python_and_the_command(seedlings, tmp_path):
    seedlings.save(tmp_path / "run")
    loaded = vinemc.load(tmp_path / "run")
    assert_same_draws(loaded, seedlings)
    assert loaded.loo().elpd == seedlings.loo().elpd
    table = pd.read_csv(io.StringIO(command("summary", tmp_path / "run", "--format", "csv").stdout), index_col=0)
    np.testing.assert_allclose(table, seedlings.summary())
    assert command("predict", tmp_path / "run", "--output", tmp_path / "predicted").returncode == 0
    assert_same_draws(vinemc.load(tmp_path / "predicted"), seedlings.predict())
    with pytest.raises(vinemc.ModelError, match="already holds a run"):
        seedlings.save(tmp_path / "run")
    loaded.save(tmp_path / "run", overwrite=True)
    assert vinemc.load(tmp_path / "run").loo().elpd == seedlings.loo().elpd


def test_a_fit_does_not_read_the_run_that_replaced_it(tmp_path):
    model = vinemc.Model(NORMAL, {"y": [1]})
    first = model.sample(seed=1, output=tmp_path)
    assert_same_draws(model.sample(seed=2, output=tmp_path, overwrite=True), model.sample(seed=2))
    with pytest.raises(vinemc.ModelError, match="replaced"):
        first["mu"]


def test_predictions_for_new_data_keep_the_fitted_codes(seedlings):
    predicted = seedlings.predict({"site": ["ridge"], "light": [4]})
    assert predicted["height_rep"].shape == (4, seedlings.record["draws"], 1)
    assert_mean(predicted, "height_rep[1]", (seedlings["base"][..., 2] + 4 * seedlings["slope"]).mean())


def test_loo_is_the_exact_leave_one_out_score():
    y = np.random.default_rng(1).normal(1, 1, 20)
    variance = 1 + 1 / len(y)
    exact = -0.5 * ((y - (y.sum() - y) / len(y)) ** 2 / variance + np.log(2 * np.pi * variance))
    loo = vinemc.Model(NORMAL, {"y": y}).sample(seed=1).loo()
    np.testing.assert_allclose(loo.pointwise["elpd_loo"], exact, atol=0.05)
    assert loo.elpd == pytest.approx(loo.pointwise["elpd_loo"].sum())


def test_compare_puts_the_better_model_first(seedlings):
    pooled = vinemc.Model(SEEDLINGS / "pooled.vmc", SEEDLINGS / "data.csv").sample(seed=1)
    table = vinemc.compare({"pooled": pooled, "sites": seedlings})
    assert list(table.index) == ["sites", "pooled"] and table.loc["pooled", "elpd_diff"] < 0


def test_labels_stay_text_in_the_notebook_and_the_report(tmp_path):
    data = {"site": ["<script>", "b"] * 5, "light": np.arange(10), "height": np.cos(np.arange(10)) + 20}
    fit = vinemc.Model(SEEDLINGS / "model.vmc", data).sample(seed=1)
    fit.report(tmp_path / "report.html")
    assert "&lt;script&gt;" in fit._repr_html_()
    for page in (fit._repr_html_(), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "base[1]" in page and "<script>" not in page


def test_arviz_agrees_on_the_summary_and_loo_and_plots_predictions(seedlings):
    converted = seedlings.to_arviz()
    theirs = arviz.summary(converted, round_to="none")
    np.testing.assert_allclose(theirs["mean"].astype(float), seedlings.summary()["mean"])
    np.testing.assert_allclose(theirs["ess_bulk"].astype(float), seedlings.summary()["ess_bulk"], rtol=0.02)
    is_old, loo = arviz.__version__.startswith("0."), arviz.loo(converted)
    assert (loo.elpd_loo if is_old else loo.elpd) == pytest.approx(seedlings.loo().elpd, abs=0.01)
    np.testing.assert_array_equal(converted.observed_data["height"], pd.read_csv(SEEDLINGS / "data.csv")["height"])
    assert converted.posterior_predictive["height"].shape[2:] == (60,)
    plot = arviz.plot_ppc(converted, num_pp_samples=10) if is_old else arviz.plot_ppc_dist(converted, num_samples=10)
    assert plot is not None


def test_arviz_gets_the_statistics_of_nuts():
    statistics = vinemc.Model(*SCHOOLS).sample(seed=1, sampler="nuts").to_arviz().sample_stats
    assert statistics["diverging"].dtype == bool and {"lp", "energy", "tree_depth"} <= set(statistics)


def test_arviz_gets_the_draws_of_a_model_without_a_likelihood():
    fit = vinemc.Model("parameters { real x; } model { x ~ normal(0, 1); }").sample(seed=1)
    with pytest.warns(UserWarning, match="no likelihood"):
        np.testing.assert_array_equal(fit.to_arviz().posterior["x"], fit["x"])
