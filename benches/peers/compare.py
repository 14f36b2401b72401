"""Times vinemc beside stanli and nutpie on a folder of Stan programs, and prints a Markdown table."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import arviz as az
import corpus
import numpy as np
import pandas as pd
import rivals
from corpus import Draws, Program

ENOUGH_ESS = 4000
"""No more counts, so that a longer run cannot hide the cost of starting."""
SEEDS = (1, 2, 3)


def vinemc(binary: Path, *arguments: object) -> str:
    done = subprocess.run([binary, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise rivals.Unavailable(f"vinemc's exit status was {done.returncode}")
    return done.stdout


def gradient(binary: Path, program: Program, scratch: Path) -> tuple[float, list[str]]:
    """program | ratio | gradient, ns | stanli's | compile, ms | stanli's"""
    points = rivals.isolated(rivals.finite_points, program)
    nanoseconds, seconds = rivals.isolated(rivals.gradient_cost, program, points, scratch)
    at = scratch / "points.json"
    at.write_text(json.dumps(points.tolist()))
    ours = json.loads(vinemc(binary, "density", program.model, "--data", program.data, "--at", at, "--time"))
    times = [f"{ours['gradient_ns']:,.0f}", f"{nanoseconds:,.0f}"]
    return nanoseconds / ours["gradient_ns"], [*times, f"{ours['compile_seconds'] * 1e3:.1f}", f"{seconds * 1e3:.1f}"]


def sample(binary: Path, program: Program, seed: int) -> tuple[Draws, float]:
    """Times the whole process, from model text to draws on disk."""
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        vinemc(binary, program.model, "--data", program.data, "--seed", seed, "--output", f"{scratch}/run")
        seconds = time.perf_counter() - start
        chains = [pd.read_csv(file, comment="#") for file in sorted(Path(scratch).glob("run/chain_*.csv"))]
    return {name: np.stack([chain[name].to_numpy(float) for chain in chains]) for name in chains[0]}, seconds


def rate(run: Callable[[int], tuple[Draws, float]], names: list[str]) -> float:
    """The median over seeds of the least bulk or tail ESS a second, which is 0 for chains that disagree."""
    rates = []
    for seed in SEEDS:
        try:
            draws, seconds = run(seed)
        except rivals.Unavailable:
            return 0
        columns = [draws[name] for name in names if np.ptp(draws[name]) > 0]
        ess = min(float(az.ess(column, method=kind)) for column in columns for kind in ("bulk", "tail"))
        agree = max(float(az.rhat(column)) for column in columns) < 1.05
        rates.append(min(ess, ENOUGH_ESS) / seconds if agree else 0)
    return statistics.median(rates)


def race(binary: Path, program: Program, _scratch: Path) -> tuple[float, list[str]]:
    """program | ratio | ESS a second | the best rival's | rival"""
    names = rivals.isolated(rivals.parameter_names, program)
    samplers = rivals.SAMPLERS.items()
    theirs, best = max((rate(partial(rivals.isolated, run, program), names), name) for name, run in samplers)
    ours = rate(partial(sample, binary, program), names)
    if not ours or not theirs:
        raise rivals.Unavailable(f"{'no rival converged' if ours else 'vinemc did not converge'}")
    return ours / theirs, [f"{ours:,.0f}", f"{theirs:,.0f}", best]


def main() -> None:
    measures = {"gradient": gradient, "race": race}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("folder", type=Path, help="posteriordb, or a folder of NAME.stan with NAME.data.json")
    parser.add_argument("--only", default="", help="a regular expression on the programs' names")
    parser.add_argument("--binary", type=Path, default=Path("target/release/vinemc"))
    options = parser.parse_args()
    measure, ratios = measures[options.measure], []
    heading = str(measure.__doc__)
    print(f"| {heading} |\n|" + "---|" * (heading.count("|") + 1))
    with tempfile.TemporaryDirectory() as scratch:
        programs = corpus.find(options.folder, Path(scratch))
        for program in filter(lambda program: re.search(options.only, program.name), programs):
            try:
                ratio, cells = measure(options.binary, program, Path(scratch))
            except rivals.Unavailable as reason:
                print(f"{program.name} is left out: {reason}", file=sys.stderr)
                continue
            ratios.append(ratio)
            print("| " + " | ".join([program.name, f"{ratio:.1f}", *cells]) + " |", flush=True)
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, worst {min(ratios):.1f}.")


if __name__ == "__main__":
    main()
