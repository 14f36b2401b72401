"""Finds the Stan programs in a folder, with their data."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Draws = dict[str, np.ndarray]
"""A (chains, draws) array for each column, named as in Stan's CSV files."""


@dataclass(frozen=True)
class Program:
    name: str
    model: Path
    data: Path


def find(folder: Path, scratch: Path) -> list[Program]:
    """Reads a checkout of posteriordb, or else every `NAME.stan` that has a `NAME.data.json` beside it."""
    database = folder / "posterior_database"
    if not database.is_dir():
        pairs = ((model, model.with_suffix(".data.json")) for model in sorted(folder.rglob("*.stan")))
        return [Program(model.stem, model, data) for model, data in pairs if data.exists()]
    programs = []
    for entry in sorted((database / "posteriors").glob("*.json")):
        names = json.loads(entry.read_text())
        archive = database / "data/data" / f"{names['data_name']}.json.zip"
        if archive.exists():
            with zipfile.ZipFile(archive) as opened:
                data = Path(opened.extract(opened.namelist()[0], scratch))
            programs.append(Program(entry.stem, database / "models/stan" / f"{names['model_name']}.stan", data))
    return programs
