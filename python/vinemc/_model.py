"""Models: compiling, sampling, optimising and evaluating them."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _data, _native
from ._data import Array, Data, Path
from ._fit import Fit, UntrustedWarning, checked
from ._progress import Progress

Start: TypeAlias = Mapping[str, Any] | Path
Init: TypeAlias = Start | Sequence[Start] | None


def program(model: Path) -> _native.Program:
    is_code = isinstance(model, str) and ("\n" in model or "{" in model) and not os.path.isfile(model)
    return _native.Program.parse(str(model)) if is_code else _native.Program.read(model)


def chosen(seed: int | None) -> int:
    return _native.random_seed() if seed is None else seed


@dataclass(frozen=True, eq=False)
class Mode:
    """The highest point of a posterior."""

    values: dict[str, Array]
    """The parameters and transformed parameters, in their declared shapes."""
    standard_errors: dict[str, Array] | None
    """From the curvature there. None, with a warning, if the mode is in doubt."""
    log_density: float


class Model:
    """A model with its data, compiled to machine code. Threads can share it, and it can be pickled.

    `model` is a file's path, or the code itself. `data` is a dict of numbers, lists and arrays, a data frame, or the
    path of a JSON or CSV file. Sizes that are left out are inferred, and text becomes integer codes. `seed` serves
    only random numbers in `transformed data`.

    Raises `ModelError`, with the compiler's message, for a bad model or bad data.
    """

    def __init__(self, model: Path, data: Data = None, *, seed: int = 1) -> None:
        parsed = program(model)
        self._native, notes = parsed.compile(_data.given(data, parsed.declared()), seed)
        for note in notes:
            warnings.warn(note, stacklevel=2)

    def __repr__(self) -> str:
        return f"<vinemc.Model of {', '.join(self.parameters) or 'no parameters'} in {self.dimension} dimensions>"

    @property
    def dimension(self) -> int:
        """The number of unconstrained coordinates."""
        return self._native.dimension()

    @property
    def parameters(self) -> dict[str, tuple[int, ...]]:
        """Each parameter's shape."""
        return {name: tuple(shape) for name, shape, is_parameter in self._native.variables() if is_parameter}

    def sample(
        self,
        *,
        seed: int | None = None,
        chains: int = 4,
        draws: int | None = None,
        warmup: int | None = None,
        sampler: str | None = None,
        init: Init = None,
        save: str | Iterable[str] | None = None,
        output: Path | None = None,
        overwrite: bool = False,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Fit:
        """Samples the posterior. Warns with `UntrustedWarning` if the draws fail a diagnostic.

        Args:
            seed: Fixes the draws, whatever `threads` is. Random by default.
            chains: The number of chains.
            draws: Draws to keep in each chain. By default 1,000, and more until converged.
            warmup: Steps of warm-up in each chain. By default, until settled.
            sampler: Such as "nuts" or "am(blocks=2)". By default one is chosen for the model.
            init: A dict of some or all parameters, a JSON file or a run folder; or a list of these, which the chains
                take in turn.
            save: The variables to keep. By default, all.
            output: A run folder to stream the draws to, instead of holding them in memory.
            overwrite: Whether to replace a run in `output`.
            threads: By default, one for each core.
            progress: Whether slow runs show a bar. By default they do in terminals and notebooks.
        """
        options = _native.Options(sampler, chains, draws, warmup, _data.names(save))
        folder = None if output is None else (output, overwrite)
        with Progress(progress, "draw") as bar:
            native = self._native.sample(options, self._starts(init), chosen(seed), folder, threads, bar.show_run)
        return checked(native)

    def optimize(self, *, jacobian: bool = False, init: Init = None, seed: int = 1) -> Mode:
        """Finds the mode. With `jacobian`, it is that of the unconstrained coordinates."""
        log_density, values, errors = self._native.optimize(jacobian, self._starts(init), seed)
        shapes = {name: shape for name, shape, _ in self._native.variables()}
        if isinstance(errors, str):
            warnings.warn(errors, UntrustedWarning, stacklevel=2)
        standard_errors = None if isinstance(errors, str) else _data.split(np.array(errors), shapes)
        return Mode(_data.split(np.array(values), shapes), standard_errors, log_density)

    def log_density(self, point: ArrayLike) -> float:
        """The log density at an unconstrained point, with the Jacobian and all constants; -inf if it is rejected."""
        return self._native.log_density(point)

    def log_density_gradient(self, point: ArrayLike) -> tuple[float, Array]:
        """The log density and its gradient, which is NaN at a rejected point."""
        return self._native.log_density_gradient(point)

    def constrain(self, point: ArrayLike) -> dict[str, Array]:
        """The parameters at an unconstrained point."""
        return _data.split(self._native.constrain(point), self.parameters)

    def unconstrain(self, parameters: Mapping[str, Any]) -> Array:
        """The unconstrained point that gives these values of all the parameters."""
        if missing := [name for name in self.parameters if name not in parameters]:
            raise ValueError(f"there is no value for {', '.join(missing)}")
        return np.array(self._native.unconstrain(_data.values(parameters, self.parameters)), np.float64)

    def _starts(self, init: Init) -> list[_data.Values | Path]:
        if init is None:
            return []
        starts = [init] if isinstance(init, Mapping | str | os.PathLike) else init
        return [_data.given(start, self.parameters) for start in starts]


def sample_prior(model: Path, data: Data = None, *, seed: int | None = None, chains: int = 4, draws: int = 1000) -> Fit:
    """Draws exactly from the prior, with a prediction `y_rep` of each observed `y`.

    `model` and `data` are as for `Model`, but the data need only the sizes of the observations.
    """
    parsed, options = program(model), _native.Options(None, chains, draws, None, None)
    return checked(parsed.sample_prior(_data.given(data, parsed.declared()), options, chosen(seed)))
