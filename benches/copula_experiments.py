"""Reruns the two experiments of Schmidl, Czado, Hug and Theis's rejoinder (2013), and prints Markdown tables.

Every run is one chain of 50,000 unthinned iterations on one thread. I1 is the acceptance rate over the worst
coordinate's inefficiency factor. I2 is its ESS a second, for the whole process. Needs numpy and arviz.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import runs

ITERATIONS = 50_000
SAMPLERS = {
    "`cimh(form=paper)`": "cimh(form=paper, thin=1)",
    "`acimh(form=paper)`": "acimh(form=paper, thin=1)",
    "`am`": "am(thin=1)",
    "`cimh`": "cimh(thin=1)",
    "`acimh`": "acimh(thin=1)",
}
PUBLISHED = {"CIMH": (0.2700, 3138, 86), "ACIMH": (0.2709, 2897, 46), "AM": (0.2256, 1030, 95)}
"""Acceptance, ESS and ESS a second on the banana."""


def row(labels: str, acceptance: float, ess: float, rate: float) -> str:
    return f"| {labels} | {acceptance:.1%} | {ess:,.0f} | {acceptance * ess / ITERATIONS:.4f} | {rate:,.0f} |"


def measure(labels: str, sampler: str, model: Path, data: dict[str, Any], repeats: int) -> str:
    options = ("--sampler", sampler, "--chains", 1, "--threads", 1, "--draws", ITERATIONS)
    results = []
    for seed in range(1, repeats + 1):
        run = runs.sample(model, data, *options, "--seed", seed)
        ess = runs.least_ess(run.draws)
        results.append((np.diff(run.draws[0], axis=0).any(axis=1).mean(), ess, ess / run.seconds))
    return row(labels, *np.mean(results, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--banana-runs", type=int, default=20)
    parser.add_argument("--normal-runs", type=int, default=5)
    parser.add_argument("--dimensions", type=int, nargs="*", default=[2, 10, 20, 50])
    options = parser.parse_args()

    print("| Sampler | Acceptance | ESS | I1 | I2 |\n|---|---|---|---|---|")
    for name, figures in PUBLISHED.items():
        print(row(f"{name}, published", *figures))
    for label, sampler in SAMPLERS.items():
        print(measure(label, sampler, *runs.target("banana"), options.banana_runs), flush=True)

    print("\n| Dimensions | Sampler | Acceptance | ESS | I1 | I2 |\n|---|---|---|---|---|---|")
    model, _ = runs.target("tridiagonal-10")
    for size in options.dimensions:
        data = {"D": size, "Sigma": (np.eye(size) + 0.49 * (np.eye(size, k=1) + np.eye(size, k=-1))).tolist()}
        for label, sampler in SAMPLERS.items():
            print(measure(f"{size} | {label}", sampler, model, data, options.normal_runs), flush=True)


if __name__ == "__main__":
    main()
