"""Times `abc` beside pyABC on the Ricker example, compares their posteriors, and prints Markdown tables.

Both sides have the same summaries, scales, number of particles, final tolerance and cores. vinemc is timed as a whole
process. pyABC has a NumPy simulator and its default ABC-SMC, and is timed without Python's start-up. Run this from the
project's root after `cargo build --release`. Needs numpy, pandas and pyabc.
"""

import argparse
import json
import logging
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyabc

EXAMPLE = Path("examples/ricker")
PRIORS = {"log_r": (3.0, 5.0), "sigma": (0.0, 0.6), "phi": (4.0, 20.0)}
COUNTS = np.array(json.loads((EXAMPLE / "data.json").read_text())["y"])
CHAINS = 4


@dataclass
class Result:
    seconds: float
    simulations: int
    means: dict[str, float]
    deviations: dict[str, float]
    ess: dict[str, float]


def features(counts: Any) -> Any:
    root = np.sqrt(counts)
    centred = root - root.mean()
    autocorrelation = centred[1:] @ centred[:-1] / (centred @ centred)
    return np.array([np.log1p(counts.mean()), root.mean(), np.sum(counts == 0), autocorrelation])


def simulate(parameters: dict[str, float]) -> dict[str, Any]:
    """Only the recurrence is a loop. pyABC seeds NumPy's global generator in each of its processes."""
    growth = parameters["log_r"] + np.random.normal(0, parameters["sigma"], len(COUNTS))
    abundances = np.empty(len(COUNTS))
    log_size, abundance = 0.0, 1.0
    for t, rate in enumerate(growth):
        log_size += rate - abundance
        abundance = abundances[t] = np.exp(log_size)
    return {"features": features(np.random.poisson(parameters["phi"] * abundances))}


def run_vinemc(options: argparse.Namespace, scratch: Path) -> tuple[Result, Any]:
    """Also returns the scales that it chose for the summaries."""
    each, folder = options.particles // CHAINS, scratch / "run"
    command = [options.vinemc, EXAMPLE / "model.vmc", "--data", EXAMPLE / "data.json", "--output", folder, "--quiet"]
    command += ["--sampler", f"abc(tolerance={options.tolerance}, particles={each})", "--draws", str(each)]
    command += ["--chains", str(CHAINS), "--threads", str(options.cores), "--seed", str(options.seed)]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    # A small population need not reach the ESS that status 0 demands.
    record = json.loads((folder / "run.json").read_text()) if done.returncode in (0, 3) else {}
    if record.get("settings", {}).get("tolerance") != options.tolerance:
        raise SystemExit(done.stderr)
    summary = subprocess.run([options.vinemc, "summary", folder, "--format", "json"], capture_output=True, check=False)
    rows = json.loads(summary.stdout)
    means, deviations, ess = ({row["name"]: row[key] for row in rows} for key in ("mean", "sd", "ess_bulk"))
    scales = np.array(record["findings"]["summary_scales"])
    return Result(seconds, record["evaluations"]["simulations"], means, deviations, ess), scales


def run_pyabc(options: argparse.Namespace, scales: Any, scratch: Path) -> Result:
    def distance(simulated: dict[str, Any], observed: dict[str, Any]) -> float:
        return float(np.linalg.norm((simulated["features"] - observed["features"]) / scales))

    class FlooredMedian(pyabc.MedianEpsilon):  # type: ignore[misc]
        """The default schedule, but for ending exactly at the tolerance."""

        def __call__(self, t: int) -> float:
            return float(max(super().__call__(t), options.tolerance))

    prior = pyabc.Distribution(**{name: pyabc.RV("uniform", low, high - low) for name, (low, high) in PRIORS.items()})
    sampler = pyabc.MulticoreEvalParallelSampler(options.cores) if options.cores > 1 else pyabc.SingleCoreSampler()
    np.random.seed(options.seed)
    started = time.perf_counter()
    study = pyabc.ABCSMC(simulate, prior, distance, options.particles, eps=FlooredMedian(), sampler=sampler)
    study.new(f"sqlite:///{scratch / 'pyabc.db'}", {"features": features(COUNTS)})
    history = study.run(minimum_epsilon=options.tolerance)
    seconds = time.perf_counter() - started
    points, weights = history.get_distribution()
    means = points.mul(weights, axis=0).sum()
    deviations = (points - means).pow(2).mul(weights, axis=0).sum().pow(0.5)
    ess = pd.Series(1 / np.sum(weights**2), means.index)
    return Result(seconds, history.total_nr_simulations, means.to_dict(), deviations.to_dict(), ess.to_dict())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vinemc", default="target/release/vinemc")
    parser.add_argument("--particles", type=int, default=1000, help="in all")
    parser.add_argument("--tolerance", type=float, default=0.6)
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.getLogger("ABC").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        ours, scales = run_vinemc(options, Path(scratch))
        theirs = run_pyabc(options, scales, Path(scratch))
    print("| | Seconds | Simulations | Least ESS |\n|---|---|---|---|")
    for name, result in [("vinemc", ours), ("pyABC", theirs)]:
        print(f"| {name} | {result.seconds:.2f} | {result.simulations:,} | {min(result.ess.values()):.0f} |")
    print(f"\nvinemc is {theirs.seconds / ours.seconds:.0f} times as fast.\n")
    print("| Mean (sd) | vinemc | pyABC | Difference in standard errors |\n|---|---|---|---|")
    for name in PRIORS:
        error = np.sqrt(sum(side.deviations[name] ** 2 / side.ess[name] for side in (ours, theirs)))
        cells = " | ".join(f"{side.means[name]:.3f} ({side.deviations[name]:.3f})" for side in (ours, theirs))
        print(f"| {name} | {cells} | {(ours.means[name] - theirs.means[name]) / error:.1f} |")


if __name__ == "__main__":
    main()
