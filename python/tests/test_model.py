import json
import math
import pickle
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import vinemc
from common import NORMAL, SCHOOLS, SEEDLINGS, assert_mean, assert_same_draws, command

ECHO = """
data { array[2] matrix[3, 4] given; int count; }
generated quantities { array[2] matrix[3, 4] copy = given; int twice = 2 * count; vector[0] nothing; }
"""


def test_the_posterior_is_the_exact_one():
    fit = vinemc.Model(NORMAL, {"y": [1, 2, 3]}).sample(seed=1)
    assert fit.trusted and fit["mu"].shape == (4, 1000)
    assert_mean(fit, "mu", 1.5)
    assert fit["mu"].std() == pytest.approx(0.5, abs=0.03)


def test_the_draws_are_the_commands_whatever_the_threads(tmp_path):
    assert command(SCHOOLS[0], "--data", SCHOOLS[1], "--seed", 3, "--output", tmp_path).returncode == 0
    model = vinemc.Model(SCHOOLS[0], json.loads(SCHOOLS[1].read_text()))
    for threads in (1, 3):
        assert_same_draws(model.sample(seed=3, threads=threads), vinemc.load(tmp_path))


def test_the_installed_command_gives_exit_statuses_and_does_not_import_numpy():
    script = Path(sysconfig.get_path("scripts"), "vinemc")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", script, "check", "absent"], capture_output=True, check=False
    )
    assert done.returncode == 1 and b"cannot read absent" in done.stderr and b"numpy" not in done.stderr


@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray, np.ndarray.tolist, lambda a: a.astype(">f4")])
def test_arrays_keep_their_shapes_and_order(arrange):
    given = np.arange(24).reshape(2, 3, 4)
    fit = vinemc.Model(ECHO, {"given": arrange(given), "count": np.uint8(4), "unused": object()}).sample(draws=5)
    np.testing.assert_array_equal(fit["copy"], np.broadcast_to(given, (4, 5, 2, 3, 4)))
    assert fit["twice"].dtype == np.int64 and (fit["twice"] == 8).all()
    assert fit["nothing"].shape == (4, 5, 0)


def test_a_data_frame_is_read_as_its_file_is():
    frame = pd.read_csv(SEEDLINGS / "data.csv")
    expected = vinemc.Model(SEEDLINGS / "model.vmc", SEEDLINGS / "data.csv").sample(seed=1)
    assert expected.labels == {"site": ["creek", "meadow", "ridge"]}
    categorical = frame.astype({"site": "category", "light": "Float64"})
    for data in (frame, categorical, frame.to_records(), {**frame, "K": 3}):
        assert_same_draws(vinemc.Model(SEEDLINGS / "model.vmc", data).sample(seed=1), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1, None]}, r"y\[2\] is missing"),
        ({"y": np.ma.array([1, 2], mask=[False, True])}, r"y\[2\] is missing"),
        ({"y": [[1, 2], [3]]}, "equally long"),
        ({"y": ["north", "south"]}, "must be numbers"),
        ({"y": [1, 2], "N": 3}, "must be a list of 3 numbers"),
        ({"Y": [1, 2], "N": 2}, "`Y`"),
    ],
)
def test_bad_data_are_named(data, message):
    with pytest.raises(vinemc.ModelError, match=message):
        vinemc.Model(NORMAL, data)


def test_errors_are_exceptions_of_their_kind():
    with pytest.raises(vinemc.ModelError, match=r"(?s)nromal.*model:2:.*normal") as caught:
        vinemc.Model("parameters { real x; }\nmodel { x ~ nromal(0, 1); }")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(OSError, match="absent.vmc"):
        vinemc.Model("absent.vmc")
    with pytest.raises(TypeError, match="not list"):
        vinemc.Model(NORMAL, [1, 2])
    model = vinemc.Model(NORMAL, {"y": [1]})
    for options in ({"sampler": "nits"}, {"chains": 0}, {"chains": 10**9}, {"threads": 0}):
        with pytest.raises(ValueError):
            model.sample(**options)
    with pytest.raises(ValueError, match="1 coordinates, not 2"):
        model.log_density([0, 0])


def test_an_untrusted_fit_warns_at_the_callers_line():
    with pytest.warns(vinemc.UntrustedWarning, match="too short") as caught:
        fit = vinemc.Model(NORMAL, {"y": [1]}).sample(seed=1, draws=20)
    assert not fit.trusted and "cannot be trusted" in repr(fit) and caught[0].filename == __file__


def test_the_density_and_its_gradient():
    model = vinemc.Model("parameters { real<lower=0> s; real x; } model { s ~ exponential(2); x ~ normal(0, 1); }")
    exact = math.log(2) - 2 * math.exp(0.5) + 0.5 - 0.5 * 3**2 - 0.5 * math.log(2 * math.pi)
    for point in ([0.5, 3], np.array([0.5, 3]), np.array([0.5, 9, 3])[::2], np.array([0.5, 3], np.float32)):
        value, gradient = model.log_density_gradient(point)
        assert [value, model.log_density(point)] == pytest.approx([exact, exact])
        np.testing.assert_allclose(gradient, [1 - 2 * math.exp(0.5), -3])
    np.testing.assert_allclose(model.unconstrain(model.constrain([0.5, 3])), [0.5, 3])
    assert model.constrain([0.5, 3])["s"] == pytest.approx(math.exp(0.5))
    value, gradient = model.log_density_gradient([0, math.nan])
    assert value == -math.inf and np.isnan(gradient).all()


def test_the_mode_and_its_standard_error():
    mode = vinemc.Model(NORMAL, {"y": [1, 2, 3]}).optimize(init={"mu": 4})
    assert [mode.values["mu"], mode.standard_errors["mu"]] == pytest.approx([1.5, 0.5], abs=1e-4)


def test_the_prior_needs_no_observations():
    prior = vinemc.sample_prior(NORMAL, {"N": 2}, seed=1)
    assert prior["y_rep"].shape == (4, 1000, 2) and prior["y_rep"].var() == pytest.approx(2, abs=0.15)


def test_models_and_fits_can_be_pickled():
    model = vinemc.Model(SEEDLINGS / "model.vmc", SEEDLINGS / "data.csv")
    fit = model.sample(seed=1)
    assert_same_draws(pickle.loads(pickle.dumps(model)).sample(seed=1), fit)
    assert_same_draws(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())


def test_the_stubs_match_the_native_module(tmp_path):
    words = [sys.executable, "-m", "mypy.stubtest", "vinemc._native"]
    done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert done.returncode == 0, done.stdout
