"""Draws, and what is worked out from them."""

from __future__ import annotations

import html
import json
import math
import pathlib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _data, _native
from ._data import Array, Data, Path

if TYPE_CHECKING:
    import pandas


class UntrustedWarning(UserWarning):
    """There is a result, but it cannot be trusted. The message says why, and what to try."""


def _frame(rows: tuple[list[str], list[Any]], columns: list[str]) -> pandas.DataFrame:
    import pandas

    return pandas.DataFrame(rows[1], index=rows[0], columns=columns)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


class Fit:
    """Draws from a posterior or a prior, or predictions.

    `fit["theta"]` is a read-only array with the axes (chain, draw, *declared shape). `dict(fit)` has every variable.
    """

    def __init__(self, native: _native.Fit) -> None:
        self._native = native
        self._arrays: dict[str, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._native,)

    @cached_property
    def record(self) -> dict[str, Any]:
        """What a run folder's `run.json` holds: the options, the sampler's story, diagnostics and labels."""
        return dict(json.loads(self._native.record()))

    @property
    def seed(self) -> int:
        """The seed that repeats these draws."""
        return int(self.record["seed"])

    @property
    def sampler(self) -> str:
        """The name of the sampler that made the draws."""
        return str(self.record["sampler"])

    @property
    def labels(self) -> dict[str, list[str]]:
        """For each variable that was given as text, the labels of the codes 1, 2, ..."""
        return dict(self.record["labels"])

    @property
    def problems(self) -> list[str]:
        """Why the draws cannot be trusted, and what to try."""
        return self._native.problems()

    @property
    def trusted(self) -> bool:
        """Whether the draws passed every diagnostic."""
        return not self.problems

    @cached_property
    def statistics(self) -> dict[str, Array]:
        """`lp__` and the sampler's statistics, each with the axes (chain, draw)."""
        names = self._native.statistics()
        return _data.split(self._native.read(names), dict.fromkeys(names, ()))

    @cached_property
    def _variables(self) -> dict[str, dict[str, Any]]:
        return {variable["name"]: variable for variable in self.record["variables"]}

    def keys(self) -> list[str]:
        """The names of the saved variables."""
        return list(self._variables)

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __getitem__(self, name: str) -> Array:
        if name not in self._variables:
            raise KeyError(f"the fit has no {name}; it has: {', '.join(self)}")
        return self._read([name])[name]

    def _read(self, names: list[str]) -> dict[str, Array]:
        """Reads the variables together, since each read of a folder goes through all of its files."""
        if shapes := {name: self._variables[name]["shape"] for name in names if name not in self._arrays}:
            for name, array in _data.split(self._native.read(list(shapes)), shapes).items():
                # A generated quantity that failed is NaN, which no integer can hold.
                is_integer = self._variables[name]["is_integer"] and np.isfinite(array).all()
                self._arrays[name] = _read_only(array.astype(np.int64) if is_integer else array)
        return {name: self._arrays[name] for name in names}

    def summary(self, variables: str | Iterable[str] | None = None) -> pandas.DataFrame:
        """The mean, its error, quantiles, ESS and R-hat of each element of the variables, or of all."""
        return _frame(self._native.summary(_data.names(variables)), _native.HEADINGS)

    def predict(self, data: Data = None, *, log_lik: bool = False, seed: int | None = None) -> Fit:
        """For each draw, the derived quantities and a prediction `y_rep` of each observed variable `y`.

        New `data` need not have the observations. What else they lack is taken from the fitted data, as is the mean
        in `x - mean(x)`, and a warning lists it.
        `log_lik` adds each observation's log-likelihood under that name. The seed is by default the fit's.
        """
        new = None if data is None else _data.given(data, self._native.declared())
        native, notes = self._native.predict(new, log_lik, self.seed if seed is None else seed)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return checked(native)

    def loo(self) -> Loo:
        """Scores the fit by leave-one-out cross-validation (PSIS-LOO). Warns of unreliable observations."""
        [(_, _, loo)] = _score({"the fit": self})
        return loo

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Writes a run folder, which `load` and the `vinemc` command read."""
        self._native.save(path, overwrite)

    def report(self, path: Path) -> None:
        """Writes one HTML page with the verdict, plots and the summary."""
        pathlib.Path(path).write_text(self._native.report(), encoding="utf-8")

    def to_arviz(self, *, predictions: bool = True, log_likelihood: bool = True) -> Any:
        """An `InferenceData` on ArviZ 0.23, and a `DataTree` on ArviZ 1.

        Besides the draws and the sampler's statistics, it has the observed data with their predictions, and the
        pointwise log-likelihood. Each of those takes a number a draw for each observation, and can be left out.
        """
        from ._arviz import convert

        return convert(self, predictions, log_likelihood)

    def _overview(self) -> tuple[str, pandas.DataFrame, list[str]]:
        record = self.record
        rows, legend = self._native.screenful()
        hidden = sum(math.prod(variable["shape"]) for variable in record["variables"]) - len(rows[0])
        size = f"{record['options']['chains']} x {record['draws']} draws (seed {self.seed})"
        verdict = "The draws passed every diagnostic." if self.trusted else "These draws cannot be trusted."
        more = [f"... and {hidden} more in summary()"] if hidden else []
        heading = f"{size} from {self.sampler}: {record['reason']}"
        remarks = [*more, *legend.splitlines(), *self._native.warnings(), verdict, *self.problems]
        return heading, _frame(rows, _native.HEADINGS), remarks

    def __repr__(self) -> str:
        heading, table, remarks = self._overview()
        return "\n".join([heading, table.to_string(), *remarks])

    def _repr_html_(self) -> str:
        heading, table, remarks = self._overview()
        first, *rest = (f"<p>{html.escape(text)}</p>" for text in [heading, *remarks])
        return "".join([first, table.to_html(), *rest])


def checked(native: _native.Fit) -> Fit:
    """Warns the caller of a public function about what is wrong with its result."""
    for warning in native.warnings():
        warnings.warn(warning, stacklevel=3)
    if problems := native.problems():
        warnings.warn("\n- ".join(["the draws cannot be trusted.", *problems]), UntrustedWarning, stacklevel=3)
    return Fit(native)


def load(path: Path) -> Fit:
    """Opens a run folder. Its draws are read when they are first needed."""
    return checked(_native.Fit.open(path))


@dataclass(frozen=True, eq=False)
class Loo:
    """How well a fit would predict observations that it had not seen."""

    elpd: float
    """The summed log predictive density. Higher is better."""
    se: float
    """Its standard error."""
    p_loo: float
    """The effective number of parameters."""
    pointwise: pandas.DataFrame
    """Each observation's `elpd_loo`, `p_loo` and `pareto_k`."""


def _score(fits: Mapping[str, Fit]) -> list[tuple[str, list[float], Loo]]:
    names, scores = [str(name) for name in fits], []
    for index, totals, doubts, rows in _native.compare([fit._native for fit in fits.values()], names):
        pointwise = _frame(rows, ["elpd_loo", "p_loo", "pareto_k"])
        for doubt in doubts:
            warnings.warn(doubt, UntrustedWarning, stacklevel=3)
        scores.append((names[index], totals, Loo(totals[0], totals[1], totals[4], pointwise)))
    return scores


def compare(fits: Mapping[str, Fit]) -> pandas.DataFrame:
    """Ranks named fits to the same observations by PSIS-LOO, the best first."""
    scores = _score(fits)
    rows = [[*totals, loo.pointwise["pareto_k"].max()] for _, totals, loo in scores]
    headings = ["elpd_loo", "se", "elpd_diff", "se_diff", "p_loo", "worst_k"]
    frame = _frame(([name for name, _, _ in scores], rows), headings)
    for heading, values in _native.evidence([fit._native for fit in fits.values()]):
        frame[heading] = frame.index.map(dict(zip(map(str, fits), values, strict=True)))
    return frame
