"""A quick share of benches/known_posteriors, through the installed command."""

import subprocess
import sys
import sysconfig
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benches/known_posteriors/run.py"


def test_generated_models_give_their_known_posteriors():
    binary = Path(sysconfig.get_path("scripts"), "vinemc")
    words = [sys.executable, SCRIPT, "--models", "60", "--seeds", "2", "--untimed", "--binary", binary]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
