"""Writes a logistic and two hierarchical models, with simulated data of 100,000 and 1,000,000 rows, to a folder."""

import json
import sys
from pathlib import Path

import numpy as np

COLUMNS, GROUPS = 5, 1000
GROUPED = "int N; int J; array[N] int<lower=1, upper=J> g; vector[N] x;"
EFFECTS = "real m; real b; real<lower=0> s; vector[J] u;"
MODELS = {
    "logistic": """
        data { int N; int K; matrix[N, K] X; array[N] int<lower=0, upper=1> y; }
        parameters { real a; vector[K] b; }
        model { a ~ normal(0, 2); b ~ normal(0, 2); y ~ bernoulli_logit(a + X * b); }""",
    "hierarchical_poisson": f"""
        data {{ {GROUPED} array[N] int<lower=0> y; }}
        parameters {{ {EFFECTS} }}
        model {{ s ~ normal(0, 1); u ~ normal(m, s); y ~ poisson_log(u[g] + b * x); }}""",
    "hierarchical_normal": f"""
        data {{ {GROUPED} vector[N] y; }}
        parameters {{ {EFFECTS} real<lower=0> t; }}
        model {{ s ~ normal(0, 1); u ~ normal(m, s); y ~ normal(u[g] + b * x, t); }}""",
}


def simulate(rows: int) -> dict[str, dict[str, object]]:
    random = np.random.default_rng(1)
    design = random.normal(size=(rows, COLUMNS)).round(4)
    outcomes = random.logistic(size=rows) < design @ random.normal(size=COLUMNS)
    group, x = random.integers(GROUPS, size=rows), design[:, 0]
    mean = 0.3 * random.normal(size=GROUPS)[group] + 0.2 * x
    grouped = {"N": rows, "J": GROUPS, "g": (group + 1).tolist(), "x": x.tolist()}
    return {
        "logistic": {"N": rows, "K": COLUMNS, "X": design.tolist(), "y": outcomes.astype(int).tolist()},
        "hierarchical_poisson": {**grouped, "y": random.poisson(np.exp(mean)).tolist()},
        "hierarchical_normal": {**grouped, "y": random.normal(mean).round(4).tolist()},
    }


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for rows in (100_000, 1_000_000):
        for name, data in simulate(rows).items():
            (folder / f"{name}_{rows}.stan").write_text(MODELS[name])
            (folder / f"{name}_{rows}.data.json").write_text(json.dumps(data, separators=(",", ":")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
