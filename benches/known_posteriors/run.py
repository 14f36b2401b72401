"""Fits generated models whose posteriors are known, and reports wrong answers, declines and stalls.

Ends with status 1 if any fit is wrong, fails or is slow, or if over 2% are declined. Needs numpy and scipy.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from exact import Array, Truth
from families import FAMILIES, Case

ROOT = Path(__file__).resolve().parents[2]
UNTRUSTED = 3
FAULTS = ("wrong", "declined", "failed", "slow")


@dataclass
class Fit:
    seconds: float
    """Of processor time."""
    faults: dict[str, str] = field(default_factory=dict)
    scores: list[float] = field(default_factory=list)
    problem: str = ""


def effective_size(chains: Array) -> float:
    """Geyer's initial monotone sequence, on autocorrelations that count disagreement between the chains."""
    length = chains.shape[1]
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, : length - length % 2].mean(axis=0) / length
    between = chains.mean(axis=1).var(ddof=1)
    if covariance[0] + between == 0:
        return chains.size
    pairs = ((covariance + between) / (covariance[0] + between)).reshape(-1, 2).sum(axis=1)
    time = 2 * np.minimum.accumulate(pairs).clip(0).sum() - 1
    return float(chains.size / max(time, 1 / np.log10(chains.size)))


def score(draws: Array, truth: Truth) -> float:
    below, p = (draws < truth.cut).astype(float), truth.probability
    return float((below.mean() - p) / np.sqrt(p * (1 - p) / effective_size(below)))


def read_draws(folder: Path) -> dict[str, Array]:
    chains = []
    for file in sorted(folder.glob("chain_*.csv")):
        header, *rows = (line for line in file.read_text().splitlines() if not line.startswith("#"))
        chains.append(np.loadtxt(rows, delimiter=","))
    return dict(zip(header.split(","), np.moveaxis(np.stack(chains), 2, 0), strict=True))


def execute(command: list[str], log: Path, timeout: float) -> tuple[int, float]:
    """The exit status and the processor time."""
    with log.open("w") as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
    timer = threading.Timer(timeout, os.kill, (process.pid, signal.SIGKILL))
    timer.daemon = True
    timer.start()
    # The child keeps its id until the timer is gone, so that no other process can be hit.
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    timer.cancel()
    timer.join()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, usage.ru_utime + usage.ru_stime


def files(case: Case) -> dict[str, str]:
    expected = json.dumps([truth._asdict() for truth in case.truths], indent=1)
    return {"model.stan": case.text, "data.json": json.dumps(case.data), "expected.json": expected}


def save(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files(case).items():
        (folder / name).write_text(text)


def sample(case: Case, folder: Path, seed: int, options: argparse.Namespace) -> Fit:
    output, log = folder / str(seed), folder / "errors.txt"
    names = ",".join(sorted({truth.column.split(".")[0] for truth in case.truths}))
    words = (options.binary, folder / "model.stan", "--data", folder / "data.json", "--output", output, "--seed", seed)
    status, seconds = execute([*map(str, words), "--save", names, "--quiet", "--threads", "1"], log, options.timeout)
    fit, record = Fit(seconds), output / "run.json"
    if status in (0, UNTRUSTED):
        result = json.loads(record.read_text())
        problems = result["diagnostics"]["problems"]
        fit.problem = f" [{result['sampler']}] {problems[0]['finding'] if problems else ''}".rstrip()
    if status == 0:
        draws = read_draws(output)
        fit.scores = [score(draws[truth.column], truth) for truth in case.truths]
        z, (column, cut, exact) = max(zip(fit.scores, case.truths, strict=True), key=lambda pair: abs(pair[0]))
        if abs(z) > 5:
            share = (draws[column] < cut).mean()
            fit.faults["wrong"] = f"P({column} < {cut:.9g}) is {exact:.4f}, not {share:.4f} (z = {z:.1f})"
    elif status == UNTRUSTED:
        fit.faults["declined"] = "status 3"
    elif status == -signal.SIGKILL:
        fit.faults["failed"] = f"killed, with a time limit of {options.timeout:g} s"
    else:
        fit.faults["failed"] = f"status {status}, {' '.join(log.read_text().split())[:200]}"
    return fit


def measure(number: int, options: argparse.Namespace) -> tuple[str, list[Fit], list[str]]:
    """One model's family, its fits, and a line for each fault."""
    case = Case(number)
    with tempfile.TemporaryDirectory() as scratch:
        save(case, Path(scratch))
        fits = [sample(case, Path(scratch), seed, options) for seed in range(1, options.seeds + 1)]
    median, lines = np.median([fit.seconds for fit in fits]), []
    for seed, fit in enumerate(fits, 1):
        if fit.seconds > 10 * median and not options.untimed:
            fit.faults["slow"] = f"{fit.seconds:.3f} s against a median of {median:.3f} s"
        lines += [f"{title(case)} seed {seed} {kind}: {what}{fit.problem}" for kind, what in fit.faults.items()]
    if lines and options.keep:
        save(case, options.keep / str(number))
    return case.family, fits, lines


def title(case: Case) -> str:
    return f"{case.number} {case.family} ({', '.join(case.notes)})"


def row(label: str, fits: list[Fit]) -> str:
    counts = " | ".join(str(sum(kind in fit.faults for fit in fits)) for kind in FAULTS)
    seconds, scores = [fit.seconds for fit in fits], [z for fit in fits for z in fit.scores]
    spread = f"{np.sqrt(np.mean(np.square(scores))):.2f}" if scores else ""
    return f"| {label} | {len(fits)} | {counts} | {np.median(seconds):.3f} | {max(seconds):.3f} | {spread} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=400, help="how many model numbers to go through")
    parser.add_argument("--seeds", type=int, default=5, help="fits of each model, with seeds from 1")
    parser.add_argument("--first", type=int, default=0, help="the first model's number")
    parser.add_argument("--only", default="", metavar="REGEX", help="skip the models of other families")
    parser.add_argument("--binary", default=ROOT / "target/release/vinemc")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=60, help="seconds on the clock for each fit")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each model that has a fault")
    parser.add_argument("--show", type=int, metavar="K", help="print one model, its data and its expected values")
    parser.add_argument("--untimed", action="store_true", help="call no seed slow")
    options = parser.parse_args()
    if options.show is not None:
        case = Case(options.show)
        print(title(case), *files(case).values(), sep="\n")
        return 0

    numbers = range(options.first, options.first + options.models)
    chosen = [number for number in numbers if re.search(options.only, FAMILIES[number % len(FAMILIES)].__name__)]
    if not chosen or options.seeds < 1:
        parser.error("there is nothing to fit")
    by_family: dict[str, list[Fit]] = {}
    with ThreadPoolExecutor(options.jobs) as pool:
        for family, fits, lines in pool.map(lambda number: measure(number, options), chosen):
            by_family.setdefault(family, []).extend(fits)
            for line in lines:
                print(line, flush=True)
    every = [fit for fits in by_family.values() for fit in fits]
    print(
        "\n| Family | Fits | Wrong | Declined | Failed | Slow | Median, s | Longest, s | RMS z |\n" + "|---" * 9 + "|"
    )
    for label, fits in (*by_family.items(), ("all", every)):
        print(row(label, fits))
    faults = [kind for fit in every for kind in fit.faults]
    return int(any(kind != "declined" for kind in faults) or faults.count("declined") > 0.02 * len(every))


if __name__ == "__main__":
    sys.exit(main())
