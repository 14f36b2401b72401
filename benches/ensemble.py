"""Compares `ensemble` with emcee on a vectorised NumPy density, in effective draws a second.

vinemc runs at its defaults and is timed as a whole process: compiling, warm-up and files included. emcee gets the
same number of walkers, starts from vinemc's draws so that it needs no burn-in, and is timed in memory with each of
two moves. Its ESS comes from its own autocorrelation time. Needs numpy, arviz and emcee.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import emcee
import numpy as np
import runs
from numpy.typing import NDArray

Array = NDArray[np.float64]
Density = Callable[[Array], Array]
MOVES = {"stretch": emcee.moves.StretchMove, "DE": emcee.moves.DEMove}


def banana(data: dict[str, Any]) -> Density:
    mean, precision = np.mean(data["y"]), len(data["y"]) / 4
    return lambda theta: -0.5 * ((theta**2).sum(axis=1) + precision * (theta[:, 0] + theta[:, 1] ** 2 - mean) ** 2)


def normal(data: dict[str, Any]) -> Density:
    whitening = np.linalg.inv(np.linalg.cholesky(data["Sigma"])).T
    return lambda theta: -0.5 * ((theta @ whitening) ** 2).sum(axis=1)


def emcee_rate(density: Density, start: Array, move: Any, generations: int) -> float:
    walkers, dimension = start.shape
    sampler = emcee.EnsembleSampler(walkers, dimension, density, moves=move, vectorize=True)
    begin = time.perf_counter()
    sampler.run_mcmc(
        emcee.State(start, random_state=np.random.RandomState(1).get_state()), generations // 10, thin_by=10
    )
    seconds = time.perf_counter() - begin
    return float(walkers * sampler.iteration / sampler.get_autocorr_time(tol=0).max() / seconds)


def median_rate(results: list[runs.Run]) -> float:
    return statistics.median(runs.least_ess(run.draws) / run.seconds for run in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=30_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print("| Posterior | `ensemble` | `ensemble(move=de)` | emcee, stretch | emcee, DE |\n|---|---|---|---|---|")
    for name, make_density in {"banana": banana, "ill-conditioned-32": normal}.items():
        model, data = runs.target(name)
        ours, plain = (
            [runs.sample(model, data, "--sampler", sampler, "--seed", seed) for seed in range(options.repeats)]
            for sampler in ("ensemble", "ensemble(move=de)")
        )
        rate = median_rate(ours)
        pool = np.concatenate([run.draws.reshape(-1, run.draws.shape[2]) for run in ours])
        start = np.random.default_rng(1).choice(pool, ours[0].record["settings"]["walkers"], replace=False)
        theirs = [emcee_rate(make_density(data), start, move(), options.generations) for move in MOVES.values()]
        cells = " | ".join(f"{other:,.0f} ({rate / other:.0f}x)" for other in theirs)
        print(f"| {name} | {rate:,.0f} | {median_rate(plain):,.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
