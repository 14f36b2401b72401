"""stanli's gradient, and the samplers of stanli and nutpie."""

import ctypes
import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import nutpie
import stanli
from corpus import Draws, Program
from nutpie import _lib as nutpie_core
from nutpie.compile_stan import CompiledStanModel

CORES = min(4, os.cpu_count() or 1)


class Unavailable(Exception):
    """One side cannot run the program, so there is nothing to compare."""


def isolated(job: Callable[..., Any], *arguments: Any, timeout: float = 120) -> Any:
    """Runs a rival in a child process, so that its crash, hang or printing stays there."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        sender.send(job(*arguments))

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise Unavailable(f"the rival took over {timeout:g} s")
        return receiver.recv()
    except EOFError:
        raise Unavailable("the rival failed") from None
    finally:
        child.kill()
        child.join()


def _bridge(program: Program) -> Any:
    return stanli.bridgestan_model(stan_file=program.model, data=str(program.data))


def parameter_names(program: Program) -> list[str]:
    return list(_bridge(program).param_names())


def finite_points(program: Program) -> np.ndarray:
    """Four unconstrained points at which the gradient is finite."""
    model, random = _bridge(program), np.random.default_rng(1)
    points = []
    for attempt in range(400):
        point = random.uniform(-1, 1, model.param_unc_num()) * 0.99**attempt
        try:
            log_density, gradient = model.log_density_gradient(point)
        except RuntimeError:
            continue
        if np.isfinite(log_density) and np.isfinite(gradient).all():
            points.append(point)
        if len(points) == 4:
            return np.array(points)
    raise RuntimeError("no point has a finite density")


def gradient_cost(program: Program, points: np.ndarray, scratch: Path) -> tuple[float, float]:
    """Nanoseconds a gradient and seconds to compile, in the faster of stanli's two modes."""
    library = scratch / "time_gradient.so"
    if not library.exists():
        source = Path(__file__).with_name("time_gradient.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    timer = ctypes.CDLL(str(library)).time_gradient
    pointer, count = ctypes.c_void_p, ctypes.c_long
    timer.argtypes, timer.restype = [pointer, pointer, pointer, count, count, pointer, count], ctypes.c_double
    gradient, costs = np.empty(points.shape[1]), []
    for fast in (False, True):
        start = time.perf_counter()
        model = stanli.Model(stan_file=program.model, data=str(program.data), fast_math=fast)
        compile_seconds = time.perf_counter() - start
        function = ctypes.cast(stanli._lib.stanli_grad, pointer)
        run = partial(timer, function, model._m, points.ctypes.data, *points.shape, gradient.ctypes.data)
        calls = len(points)
        while run(calls) < 0.01:
            calls *= 2
        costs.append((min(run(calls) for _ in range(5)) / calls * 1e9, compile_seconds))
    return min(costs)


def _stanli(metric: str, program: Program, seed: int) -> tuple[Draws, float]:
    start = time.perf_counter()
    model = stanli.Model(stan_file=program.model, data=str(program.data), fast_math=True)
    fit = model.sample(seed=seed, metric=metric, refresh=0, parallel_chains=CORES)
    seconds = time.perf_counter() - start
    dotted = str.maketrans("[,", "..", "]")
    return {name.translate(dotted): np.array(fit.draws(name)) for name in model.constrained_names}, seconds


def _nutpie(low_rank: bool, program: Program, seed: int) -> tuple[Draws, float]:
    """nutpie on stanli's gradient, which spares it the C++ build that its users wait for."""
    start = time.perf_counter()
    bridge = _bridge(program)
    library = nutpie_core.StanLibrary(str(stanli._runtime_lib_path()))
    model = nutpie_core.StanModel(library, {}, {}, {}, seed, bridge.data, None)
    compiled = CompiledStanModel(_coords={}, data={}, code="", library=library, dims={}, model=model)
    settings = {"progress_bar": False, "save_warmup": False, "low_rank_modified_mass_matrix": low_rank}
    running = nutpie.sample(compiled, chains=4, cores=CORES, seed=seed, blocking=False, **settings)
    running._sampler.wait(None)
    seconds = time.perf_counter() - start
    trace, draws = running.wait().posterior, {}
    for name in bridge.param_names():
        variable, *index = name.split(".")
        draws[name] = trace[variable].values[(..., *(int(position) - 1 for position in index))]
    return draws, seconds


SAMPLERS = {
    "stanli": partial(_stanli, "diag_e"),
    "stanli-dense": partial(_stanli, "dense_e"),
    "nutpie": partial(_nutpie, False),
    "nutpie-low-rank": partial(_nutpie, True),
}
"""Each gives four chains of 1,000 draws in memory, and its seconds without Python's start-up."""
