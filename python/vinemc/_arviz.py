"""A fit's arrays in ArviZ's groups."""

import warnings
from typing import Any

import arviz

from ._data import Array
from ._fit import Fit
from ._native import ModelError

Groups = dict[str, dict[str, Array]]

STATISTICS = {
    "accept_stat__": "acceptance_rate",
    "divergent__": "diverging",
    "n_leapfrog__": "n_steps",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
}


def convert(fit: Fit, predictions: bool, log_likelihood: bool) -> Any:
    draws = fit._read(fit.keys())
    if fit.record["kind"] != "posterior":
        groups = {"prior" if fit.record["kind"] == "prior" else "predictions": draws}
    else:
        statistics = {STATISTICS.get(name, name.removesuffix("__")): array for name, array in fit.statistics.items()}
        if "diverging" in statistics:
            statistics["diverging"] = statistics["diverging"] > 0
        groups = {"posterior": draws, "sample_stats": statistics}
        for is_wanted, what, derive in [
            (predictions, "predictions", _predictions),
            (log_likelihood, "log_likelihood", _log_likelihood),
        ]:
            try:
                groups |= derive(fit) if is_wanted else {}
            except ModelError as error:
                warnings.warn(f"left out the {what} (pass {what}=False to hide this): {error}", stacklevel=3)
    # Copies, since users may write to them.
    groups = {group: {name: array.copy() for name, array in arrays.items()} for group, arrays in groups.items()}
    return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)


def _predict(fit: Fit, log_lik: bool) -> Fit:
    return Fit(fit._native.predict(None, log_lik, fit.seed)[0])


def _predictions(fit: Fit) -> Groups:
    """ArviZ pairs predictions with observations by name."""
    observed, predicted = fit._native.observed(), _predict(fit, False)
    names = predicted.keys()
    # The predictions come last, in the same order.
    arrays = {name: predicted[own] for (name, _), own in zip(reversed(observed), reversed(names), strict=False)}
    given = {
        name: values.reshape(arrays[name].shape[2:]).astype(arrays[name].dtype)
        for name, values in observed
        if values is not None
    }
    return {"posterior_predictive": arrays, "observed_data": given}


def _log_likelihood(fit: Fit) -> Groups:
    try:
        predicted = _predict(fit, True)
    except ModelError:
        if "log_lik" not in fit:
            raise
        return {"log_likelihood": {"log_lik": fit["log_lik"]}}
    return {"log_likelihood": {"log_lik": predicted[predicted.keys()[-1]]}}
