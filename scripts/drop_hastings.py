"""Drops each Hastings term of the samplers in turn, and checks that their statistical tests then fail.

It works on a copy of the project, in which the term is zero when an environment variable names its file and line.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLERS = Path("src/inference/samplers")
TESTS = ["samplers::every_sampler", "samplers::tempering_weighs"]
SWITCH = """
#[track_caller]
fn kept(term: f64) -> f64 {
    static SITE: std::sync::LazyLock<(String, u32)> = std::sync::LazyLock::new(|| {
        let read = |name| std::env::var(name).unwrap_or_default();
        (read("DROP_FILE"), read("DROP_LINE").parse().unwrap_or(0))
    });
    let caller = std::panic::Location::caller();
    if caller.line() == SITE.1 && caller.file() == SITE.0 { 0.0 } else { term }
}
"""


def add_switch(file: Path) -> None:
    constructor = r"(pub fn (?:densities|log_ratio)\(.*\{\s*)Self\((.*)\)"
    file.write_text(re.sub(constructor, r"#[track_caller] \1Self(kept(\2))", file.read_text()) + SWITCH)


def passes(copy: Path, file: Path, line: int) -> bool:
    site = {"DROP_FILE": str(file), "DROP_LINE": str(line), "CARGO_TARGET_DIR": str(ROOT / "target")}
    command = ["cargo", "test", "--release", "--test", "product", "--", *TESTS]
    return subprocess.run(command, cwd=copy, env=os.environ | site, capture_output=True, check=False).returncode == 0


def main() -> int:
    sites = [
        (file.relative_to(ROOT), number)
        for file in sorted((ROOT / SAMPLERS).rglob("*.rs"))
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if re.search(r"Hastings::(densities|log_ratio)\(", line) and not {"intractable", "nuts"} & set(file.parts)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(ROOT, Path(scratch) / ROOT.name, ignore=shutil.ignore_patterns("target", ".git")))
        add_switch(copy / SAMPLERS / "metropolis.rs")
        if not passes(copy, Path(), 0):
            sys.exit("the tests fail with every term in place")
        missed = 0
        for file, line in sites:
            is_missed = passes(copy, file, line)
            missed += is_missed
            print(f"{'MISSED' if is_missed else 'caught'}  {file}:{line}", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
