"""Runs the `vinemc` binary for the sampler benchmarks, and measures what comes back."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("VINEMC", str(ROOT / "target/release/vinemc"))
UNTRUSTED = 3


@dataclass
class Run:
    draws: NDArray[np.float64]
    """Of `theta`, by chain, draw and coordinate."""
    seconds: float
    """The whole process, from model text to files on disk."""
    record: dict[str, Any]


def target(name: str) -> tuple[Path, dict[str, Any]]:
    folder = ROOT / "tests/exact/targets" / name
    return folder / "model.stan", json.loads((folder / "data.json").read_text())


def sample(model: Path, data: dict[str, Any], *options: object) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        data_file, output = Path(scratch) / "data.json", Path(scratch) / "run"
        data_file.write_text(json.dumps(data))
        command = [BINARY, *map(str, (model, "--data", data_file, "--output", output, *options))]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode not in (0, UNTRUSTED):
            raise RuntimeError(done.stderr)
        chains = [read_theta(file) for file in sorted(output.glob("chain_*.csv"))]
        return Run(np.stack(chains), seconds, json.loads((output / "run.json").read_text()))


def read_theta(file: Path) -> NDArray[np.float64]:
    header, *rows = (line for line in file.read_text().splitlines() if not line.startswith("#"))
    columns = [index for index, name in enumerate(header.split(",")) if name.startswith("theta")]
    return np.loadtxt(rows, delimiter=",", usecols=columns)


def least_ess(draws: NDArray[np.float64]) -> float:
    """The effective sample size of the worst coordinate's mean."""
    return min(float(az.ess(draws[:, :, index], method="mean")) for index in range(draws.shape[2]))
