"""What Python adds to a small fit and to a gradient.

Usage: python benches/python_overhead.py target/release/vinemc
"""

import json
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import vinemc

MODEL, DATA = "examples/eight_schools/model.vmc", "examples/eight_schools/data.json"


def best_seconds(call, number, repeat):
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number


def main(binary):
    def command(*arguments):
        return subprocess.run([binary, *arguments, "--data", DATA], capture_output=True, check=True).stdout

    data, model = json.loads(Path(DATA).read_text()), vinemc.Model(MODEL, DATA)
    point = np.full(model.dimension, 0.1)
    with tempfile.TemporaryDirectory() as folder:
        seconds = best_seconds(lambda: command(MODEL, "--seed", "1", "--output", folder, "--overwrite"), 1, 100)
        print(f"fit from the command line: {seconds * 1e3:.1f} ms")
        seconds = best_seconds(lambda: dict(vinemc.Model(MODEL, data).sample(seed=1)), 1, 100)
        print(f"fit from Python, from the model's file to arrays: {seconds * 1e3:.1f} ms")
        points = Path(folder, "points.json")
        points.write_text(json.dumps([point.tolist()]))
        timed = json.loads(command("density", MODEL, "--at", points, "--time"))
    print(f"gradient in Rust: {timed['gradient_ns']:.0f} ns")
    print(f"gradient from Python: {best_seconds(lambda: model.log_density_gradient(point), 1000, 500) * 1e9:.0f} ns")


if __name__ == "__main__":
    main(sys.argv[1])
