"""Times the vine module beside pyvinecopulib, one thread each, and prints a Markdown table.

Both sides select an untruncated R-vine by Kendall's tau, maximum likelihood and BIC from the same families and
points. Each then draws from and evaluates its own fit. Needs numpy, scipy and pyvinecopulib.
"""

import argparse
import json
import subprocess
import timeit
from typing import Any

import numpy as np
import pyvinecopulib as pv
from scipy.stats import norm

FAMILY_SETS = {
    "Gaussian": ["gaussian"],
    "parametric": ["gaussian", "student", "clayton", "gumbel", "frank", "joe"],
}
FITTED, EVALUATED = 1000, 5000


def true_vine(dimension: int) -> Any:
    """A random R-vine with three dependent trees of mixed families, weaker in each."""
    rng = np.random.default_rng(dimension)

    def pair(tree: int) -> Any:
        name = rng.choice(FAMILY_SETS["parametric"])
        family = getattr(pv.BicopFamily, name)
        rotation = 90 * int(rng.integers(4)) if name in ("clayton", "gumbel", "joe") else 0
        tau = rng.uniform(0.3, 0.6) * 0.6**tree
        if name == "student":
            return pv.Bicop(family, 0, np.array([[np.sin(tau * np.pi / 2)], [4.0]]))
        return pv.Bicop(family, rotation, pv.Bicop(family).tau_to_parameters(tau))

    pairs = [[pair(tree) for _ in range(dimension - 1 - tree)] for tree in range(3)]
    return pv.Vinecop.from_structure(pv.RVineStructure.sample(dimension, seeds=[1]), pair_copulas=pairs)


def theirs(families: list[str], training: Any, fresh: Any, repeats: int) -> dict[str, float]:
    family_set = [getattr(pv.BicopFamily, name) for name in ["indep", *families]]
    controls = pv.FitControlsVinecop(family_set=family_set, selection_criterion="bic")
    vine = pv.Vinecop.from_data(training, controls)
    tasks = {
        "fit": lambda: pv.Vinecop.from_data(training, controls),
        "draw": lambda: vine.sample(EVALUATED),
        "evaluate": lambda: vine.pdf(fresh),
    }
    seconds = {name: min(timeit.repeat(task, number=1, repeat=repeats)) for name, task in tasks.items()}
    return seconds | {"log_density": vine.loglik(fresh) / EVALUATED}


def ours(families: list[str], training: Any, fresh: Any, repeats: int) -> dict[str, float]:
    scores = norm.ppf(fresh)
    job = {"families": families, "training": norm.ppf(training).T.tolist(), "fresh": scores.ravel().tolist()}
    command = ["cargo", "bench", "--quiet", "--bench", "vine"]
    text = subprocess.check_output(command, input=json.dumps(job | {"repeats": repeats}), text=True)
    result: dict[str, float] = json.loads(text)
    result["log_density"] -= norm.logpdf(scores).sum() / EVALUATED
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[5, 20, 50])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Families | Dimensions | Fit, ms | Draw, ms | Evaluate, ms | Held-out log density |")
    print("|---|---|---|---|---|---|")
    for label, families in FAMILY_SETS.items():
        for dimension in options.dimensions:
            points = true_vine(dimension).sample(FITTED + EVALUATED, seeds=[2])
            job = (families, np.asfortranarray(points[:FITTED]), np.asfortranarray(points[FITTED:]), options.repeats)
            a, b = ours(*job), theirs(*job)
            cells = [f"{a[k] * 1e3:.1f} / {b[k] * 1e3:.1f} ({b[k] / a[k]:.1f}x)" for k in ("fit", "draw", "evaluate")]
            fits = f"{a['log_density']:.2f} / {b['log_density']:.2f}"
            print(f"| {label} | {dimension} | {' | '.join(cells)} | {fits} |", flush=True)


if __name__ == "__main__":
    main()
