import subprocess
import sys
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"
SCHOOLS = EXAMPLES / "eight_schools/model.vmc", EXAMPLES / "eight_schools/data.json"
SEEDLINGS = EXAMPLES / "seedlings"

# The posterior of mu is normal, with mean sum(y) / (N + 1) and variance 1 / (N + 1).
NORMAL = """
data { int<lower=0> N; vector[N] y; }
parameters { real mu; }
model { mu ~ normal(0, 1); y ~ normal(mu, 1); }
"""
# Never returns from its first evaluation.
ENDLESS = """
parameters { real x; }
model { real wave = x; while (wave < 2) wave = sin(wave + 1); x ~ normal(wave, 1); }
"""
# Takes a time in proportion to `work`.
SLOW = """
data { int work; real y; }
parameters { real x; }
model { real wave = x; for (i in 1:work) wave = sin(wave + 1); x ~ normal(y + 1e-3 * wave, 1); }
"""


def command(*arguments):
    words = [sys.executable, "-m", "vinemc", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def assert_same_draws(one, other):
    assert one.keys() == other.keys()
    np.testing.assert_array_equal(one.statistics["lp__"], other.statistics["lp__"])
    for name in one:
        np.testing.assert_array_equal(one[name], other[name])


def assert_mean(fit, name, exact):
    row = fit.summary().loc[name]
    assert abs(row["mean"] - exact) < 4 * row["mcse"]
