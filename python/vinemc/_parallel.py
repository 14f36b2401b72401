"""Many fits, or one fit's chains, on any `concurrent.futures.Executor`."""

import os
import pathlib
import queue
import threading
import warnings
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sized
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from types import TracebackType
from typing import Any, Self
from urllib.parse import quote

from . import _data, _native
from ._data import Data, Path
from ._fit import Fit, UntrustedWarning, checked
from ._model import Init, Model, chosen, program
from ._progress import Progress

# Bounds the data that wait in memory, and is above the size of most clusters.
MOST_PENDING = 4096
TICK_SECONDS = 0.1


class Fits(dict[Hashable, Fit]):
    """The fits of `sample_many`, by the keys or positions of their data sets, in order."""

    errors: dict[Hashable, BaseException]
    """Why each of the other data sets has no fit."""

    def __repr__(self) -> str:
        untrusted = sum(not fit.trusted for fit in self.values())
        return f"<vinemc.Fits: {len(self)} fits, {untrusted} of them untrusted, and {len(self.errors)} errors>"


def _run(job: _native.Job, threads: int | None) -> _native.Fit:
    return job.run(threads, None)


class _Dispatcher:
    """Submits jobs, and hands each one's future to `finish` on the calling thread as soon as it is done."""

    def __init__(
        self,
        executor: Executor | None,
        threads: int,
        finish: Callable[[Hashable, Future[_native.Fit]], None],
        show: Callable[[], None],
    ) -> None:
        self._is_local = executor is None
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._executor = ThreadPoolExecutor(max(1, cores // max(1, threads))) if executor is None else executor
        self._threads, self._finish, self._show = threads, finish, show
        self._pending: dict[Future[_native.Fit], Hashable] = {}
        self._done: queue.SimpleQueue[Future[_native.Fit]] = queue.SimpleQueue()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def submit(self, key: Hashable, job: _native.Job) -> None:
        if self._is_local:
            future = self._executor.submit(job.run, self._threads, self._watch)
        else:
            future = self._executor.submit(_run, job, self._threads)
        self._pending[future] = key
        future.add_done_callback(self._done.put)
        self._collect(MOST_PENDING)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self._collect(0)
        finally:
            self._stopped.set()
            for future in self._pending:
                future.cancel()
            if self._is_local:
                self._executor.shutdown()

    def _collect(self, most_pending: int) -> None:
        while len(self._pending) > most_pending or not self._done.empty():
            self._show()
            try:
                future = self._done.get(timeout=TICK_SECONDS)
            except queue.Empty:
                continue
            self._finish(self._pending.pop(future), future)

    def _watch(self, *_: object) -> None:
        if self._stopped.is_set():
            raise CancelledError


def sample_many(
    model: Path,
    datasets: Mapping[Any, Data] | Iterable[Data],
    *,
    executor: Executor | None = None,
    output: Path | None = None,
    seed: int | None = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    sampler: str | None = None,
    save: str | Iterable[str] | None = None,
    threads: int = 1,
    progress: bool | None = None,
) -> Fits:
    """Fits a model, given as a path or code, to each data set. The options are those of `Model.sample`.

    A data set that fails does not stop the others: its exception is in the result's `errors`, with a warning.
    Each fit equals `Model(model, data).sample(seed=fit.seed)`, and its seed follows from `seed` and its key alone.

    Args:
        datasets: A list or an iterator of data sets, or a dict of them by names or numbers.
        executor: Where to run the fits. Its workers need vinemc, and none of your files. By default, local threads.
        output: A folder to save each fit in as it arrives. A fit that is already there is not made again.
        threads: Threads for each fit.
    """
    parsed, options = program(model), _native.Options(sampler, chains, draws, warmup, _data.names(save))
    declared, first_seed = parsed.declared(), chosen(seed)
    results: dict[Hashable, _native.Fit | BaseException] = {}
    keys: list[Hashable] = []

    def folder(key: Hashable) -> pathlib.Path:
        return pathlib.Path(output or "", f"fit_{quote(str(key), safe='')}")

    def finish(key: Hashable, future: Future[_native.Fit]) -> None:
        try:
            fit = future.result()
        except Exception as error:  # noqa: BLE001 (it is reported)
            results[key] = error
        else:
            # `find` has checked that any run here is an unfinished copy of this one.
            results[key] = fit if output is None else fit.save(folder(key), True)

    def show() -> None:
        bar.show(len(results), len(datasets) if isinstance(datasets, Sized) else len(keys))

    with Progress(progress, "fit") as bar, _Dispatcher(executor, threads, finish, show) as dispatcher:
        spellings = set()
        for key, data in datasets.items() if isinstance(datasets, Mapping) else enumerate(datasets):
            keys.append(key)
            try:
                # Some file systems ignore case.
                if output is not None and str(key).lower() in spellings:
                    raise ValueError(f"the key {key!r} would share its folder with an earlier key")
                spellings.add(str(key).lower())
                own_seed = (first_seed + zlib.crc32(str(key).encode())) % 2**64
                job = parsed.job(_data.given(data, declared), options, own_seed)
                found = None if output is None else job.find(folder(key), seed is None)
            except Exception as error:  # noqa: BLE001 (it is reported)
                results[key] = error
                continue
            if found is None:
                dispatcher.submit(key, job)
            else:
                results[key] = found
    fits = Fits((key, Fit(result)) for key in keys if isinstance(result := results[key], _native.Fit))
    fits.errors = {key: result for key in keys if isinstance(result := results[key], BaseException)}
    _warn(fits)
    return fits


def _warn(fits: Fits) -> None:
    remarks = {key: fit._native.warnings() for key, fit in fits.items()}
    findings: list[tuple[Mapping[Hashable, object], str, type[Warning]]] = [
        (fits.errors, "failed, and are in `errors`", UserWarning),
        ({key: fit.problems[0] for key, fit in fits.items() if fit.problems}, "cannot be trusted", UntrustedWarning),
        ({key: texts[0] for key, texts in remarks.items() if texts}, "have warnings", UserWarning),
    ]
    for reasons, what, category in findings:
        if reasons:
            key, reason = next(iter(reasons.items()))
            count = f"{len(reasons)} of {len(fits) + len(fits.errors)}"
            warnings.warn(f"{count} fits {what}. The first is {key!r}: {reason}", category, stacklevel=3)


def sample_chains(
    model: Model,
    *,
    executor: Executor | None = None,
    output: Path | None = None,
    seed: int | None = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    sampler: str | None = None,
    init: Init = None,
    threads: int = 1,
    progress: bool | None = None,
) -> Fit:
    """Makes each chain as a run of its own, and judges them together. The options are those of `Model.sample`.

    A seed gives the same fit on any executor. It differs from `Model.sample`'s, whose chains warm up together.

    Args:
        executor: Where to run the chains. Its workers need vinemc, and none of your files. By default, local threads.
        output: A folder to save each chain in as it arrives. A chain that is already there is not made again.
        threads: Threads for each chain.
    """
    whole = model._native.job(_native.Options(sampler, chains, draws, warmup, None), model._starts(init), chosen(seed))
    if output is not None and seed is None:
        raise ValueError("give a seed with `output`, so that a restart continues the same fit")
    parts: dict[Hashable, _native.Fit] = {}

    def folder(chain: Hashable) -> pathlib.Path:
        return pathlib.Path(output or "", f"chain_{chain}")

    def finish(chain: Hashable, future: Future[_native.Fit]) -> None:
        parts[chain] = future.result()
        if output is not None:
            parts[chain].save(folder(chain), True)

    with (
        Progress(progress, "chain") as bar,
        _Dispatcher(executor, threads, finish, lambda: bar.show(len(parts), chains)) as dispatcher,
    ):
        for chain, job in enumerate(whole.split(), 1):
            if output is not None and (found := job.find(folder(chain), False)):
                parts[chain] = found
            else:
                dispatcher.submit(chain, job)
    return checked(whole.join([parts[chain] for chain in range(1, chains + 1)]))
