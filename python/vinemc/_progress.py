"""A progress bar, in a terminal or a notebook, for work that turns out to be slow."""

import sys
import time
import warnings
from types import TracebackType
from typing import Any, Self

PATIENCE_SECONDS = 0.3


class Progress:
    def __init__(self, shown: bool | None, unit: str) -> None:
        self._shown = shown
        self._unit = unit
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, done: int, total: int, remark: str = "") -> None:
        if self._shown is False or time.monotonic() - self._started < PATIENCE_SECONDS:
            return
        if self._bar is None:
            # Without ipywidgets tqdm warns, and then draws a text bar that serves as well.
            with warnings.catch_warnings(action="ignore"):
                from tqdm.auto import tqdm
            # None hides the bar unless it goes to a terminal.
            hidden = False if self._shown or "ipykernel" in sys.modules else None
            self._bar = tqdm(total=total, unit=self._unit, leave=False, disable=hidden)
        self._bar.n, self._bar.total = done, total
        self._bar.set_postfix_str(remark)

    def show_run(self, sampler: str, draws: int, planned: int, evaluations: int) -> None:
        self.show(draws, planned, f"{sampler or 'choosing a sampler'}, {evaluations} evaluations")
