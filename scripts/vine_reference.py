"""Writes pyvinecopulib's values, which the vine tests compare with, to standard output as JSON."""

import json
from typing import Any

import numpy as np
import pyvinecopulib as pv

PAIR_POINTS = np.array([[0.3, 0.6], [0.02, 0.05], [0.97, 0.9], [0.001, 0.8], [0.75, 0.004]])
ROTATED = [("clayton", 2.0), ("gumbel", 2.0), ("joe", 2.5)]
PAIRS = [
    ("gaussian", 0, [0.5]),
    ("gaussian", 0, [-0.7]),
    ("student", 0, [0.5, 4.0]),
    ("student", 0, [-0.3, 2.2]),
    ("frank", 0, [2.0]),
    ("frank", 0, [-9.0]),
    *((family, rotation, [theta]) for family, theta in ROTATED for rotation in (0, 90, 180, 270)),
]


def make(family: str, rotation: int, parameters: list[float]) -> Any:
    return pv.Bicop(getattr(pv.BicopFamily, family), rotation, np.array(parameters).reshape(-1, 1))


def pair_case(index: int) -> dict[str, Any]:
    family, rotation, parameters = PAIRS[index]
    pair = make(family, rotation, parameters)
    values = np.column_stack([PAIR_POINTS, pair.pdf(PAIR_POINTS), pair.hfunc2(PAIR_POINTS), pair.hfunc1(PAIR_POINTS)])
    return {"family": family, "rotation": rotation, "parameters": parameters, "tau": pair.tau, "rows": values.tolist()}


def vine_case(dimension: int) -> dict[str, Any]:
    """A random R-vine whose edges are some of the pairs, each as [first, second, given, pair]."""
    rng = np.random.default_rng(1)
    structure = pv.RVineStructure.sample(dimension, seeds=[3])
    matrix = structure.matrix.astype(int) - 1
    chosen = iter(rng.permutation(len(PAIRS)).tolist())
    trees = [
        [
            [int(matrix[-1 - edge, edge]), int(matrix[tree, edge]), sorted(matrix[:tree, edge].tolist()), next(chosen)]
            for edge in range(dimension - 1 - tree)
        ]
        for tree in range(dimension - 1)
    ]
    vine = pv.Vinecop.from_structure(structure, pair_copulas=[[make(*PAIRS[e[3]]) for e in tree] for tree in trees])
    points = vine.inverse_rosenblatt(rng.uniform(size=(6, dimension)))
    return {"trees": trees, "points": points.tolist(), "densities": vine.pdf(points).tolist()}


if __name__ == "__main__":
    print(json.dumps({"pairs": [pair_case(index) for index in range(len(PAIRS))], "vine": vine_case(6)}))
