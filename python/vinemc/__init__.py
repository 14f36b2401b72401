"""Compiles Stan-like models to machine code and samples their posteriors.

import vinemc
fit = vinemc.Model("model.vmc", {"y": [1.2, 0.7, 2.1]}).sample()
fit["mu"].mean()
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import VERSION, ModelError

if TYPE_CHECKING:
    from ._fit import Fit, Loo, UntrustedWarning, compare, load
    from ._model import Mode, Model, sample_prior
    from ._parallel import Fits, sample_chains, sample_many
else:

    def __getattr__(name):
        # The `vinemc` command imports this package, and would take ten times as long if that imported NumPy.
        if name in __all__:
            for module in ("._fit", "._model", "._parallel"):
                if found := getattr(import_module(module, __name__), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]


__version__ = VERSION
__all__ = [
    "Fit",
    "Fits",
    "Loo",
    "Mode",
    "Model",
    "ModelError",
    "UntrustedWarning",
    "compare",
    "load",
    "sample_chains",
    "sample_many",
    "sample_prior",
]
