"""Exact marginal probabilities, in closed form or by quadrature that checks itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.special import expit, ndtr

Array = NDArray[np.float64]
LEVELS = (0.05, 0.5, 0.95)
TOLERANCE = 1e-4
"""The most that halving the grid's steps may change a probability. Monte Carlo errors are 30 times that or more."""


class Truth(NamedTuple):
    column: str
    cut: float
    probability: float
    """That the column is below the cut."""


def closed(column: str, quantile: Callable[[float], Any]) -> list[Truth]:
    return [Truth(column, float(quantile(level)), level) for level in LEVELS]


@dataclass
class Axis:
    """A parameter, integrated over an unconstrained coordinate in standard units. Its column is `zero + unit * x`."""

    column: str
    support: str = "real"
    unit: float = 1.0
    zero: float = 0.0

    def constrain(self, free: Array) -> tuple[Array, Array]:
        """The value, and the log of the Jacobian."""
        if self.support == "positive":
            return np.exp(free), free
        if self.support == "fraction":
            return expit(free), -np.logaddexp(0, free) - np.logaddexp(0, -free)
        return free, np.zeros_like(free)


@dataclass
class Gaussian:
    """A parameter that was integrated out: normal given the axes, in standard units."""

    column: str
    mean: Array
    variance: Array
    unit: float = 1.0
    zero: float = 0.0


Density = tuple[Array, list[Gaussian]]
"""The log posterior of the axes' values, up to a constant, and what was integrated out to get it."""


class Grid:
    """Nodes at `centre + width * sinh(t)` for even steps of t, so that a narrow peak and far tails are both covered."""

    def __init__(self, density: Callable[..., Density], axes: list[Axis], frames: Array, size: int) -> None:
        self.frames, self.steps, values, log_weight = frames, [], [], np.zeros(())
        for index, (axis, (centre, width)) in enumerate(zip(axes, frames, strict=True)):
            limit = 300 if axis.support == "real" else 30
            first, last = np.arcsinh((np.array([-limit, limit]) - centre) / width)
            self.steps.append(np.linspace(first, last, size))
            step = self.steps[-1].reshape([-1 if other == index else 1 for other in range(len(axes))])
            value, jacobian = axis.constrain(centre + width * np.sinh(step))
            values.append(value)
            log_weight = log_weight + jacobian + np.log(np.cosh(step))
        log_density, self.gaussians = density(*values)
        log_weight = log_weight + log_density
        self.weight = np.exp(log_weight - log_weight.max())
        self.weight /= self.weight.sum()
        self.margins = [np.moveaxis(self.weight, i, 0).reshape(size, -1).sum(axis=1) for i in range(len(axes))]

    def quantiles(self, index: int, levels: tuple[float, ...]) -> Array:
        """Rough ones suffice, because the probability below each cut is worked out afterwards."""
        margin, (centre, width) = self.margins[index], self.frames[index]
        return np.asarray(centre + width * np.sinh(np.interp(levels, margin.cumsum() - margin / 2, self.steps[index])))

    def below(self, index: int, cuts: Array) -> Array:
        step, (centre, width) = self.steps[index], self.frames[index]
        area = CubicSpline(step, self.margins[index]).antiderivative()
        return np.asarray(area(np.arcsinh((cuts - centre) / width)) / area(step[-1]), dtype=float)

    def gaussian_below(self, index: int, cut: float) -> float:
        gaussian = self.gaussians[index]
        return float((self.weight * ndtr((cut - gaussian.mean) / np.sqrt(gaussian.variance))).sum())

    def gaussian_quantile(self, index: int, level: float) -> float:
        return float(np.sinh(brentq(lambda t: self.gaussian_below(index, np.sinh(t)) - level, -30, 30, xtol=1e-6)))


def integrate(density: Callable[..., Density], *axes: Axis) -> list[Truth]:
    """Centres a grid on the mass, then halves its steps until no probability changes. Raises if it cannot."""
    size, largest = (2049, 70_000) if len(axes) == 1 else (65, 1100)
    frames = np.array([(0.0, 1.0)] * len(axes))
    for _ in range(4):
        coarse = Grid(density, list(axes), frames, size)
        quartiles = [coarse.quantiles(index, (0.25, 0.5, 0.75)) for index in range(len(axes))]
        frames = np.array([(middle, high - low) for low, middle, high in quartiles])
    while (size := 2 * size - 1) < largest:
        fine, truths, change = Grid(density, list(axes), frames, size), [], 0.0
        for index, axis in enumerate(axes):
            cuts = fine.quantiles(index, LEVELS)
            change = max(change, np.abs(fine.below(index, cuts) - coarse.below(index, cuts)).max())
            for value, probability in zip(axis.constrain(cuts)[0], fine.below(index, cuts), strict=True):
                truths.append(Truth(axis.column, float(axis.zero + axis.unit * value), float(probability)))
        for index, gaussian in enumerate(fine.gaussians):
            for level in LEVELS:
                cut = coarse.gaussian_quantile(index, level)
                probability = fine.gaussian_below(index, cut)
                change = max(change, abs(probability - coarse.gaussian_below(index, cut)))
                truths.append(Truth(gaussian.column, gaussian.zero + gaussian.unit * cut, probability))
        if change < TOLERANCE and max(margin[[0, -1]].max() for margin in fine.margins) < 1e-8:
            return truths
        coarse = fine
    raise ArithmeticError("the quadrature did not converge, or its grid does not cover the mass")
