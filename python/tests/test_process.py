"""How fits share a process: the GIL, Ctrl-C, threads, forks and memory."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import vinemc
from common import ENDLESS, NORMAL, SCHOOLS, SLOW, assert_same_draws

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork or /proc")


@contextmanager
def ctrl_c_after(seconds):
    """The timer is a Python thread, so it fires only if the GIL is free."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            timer.start()
            yield caught
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


def test_ctrl_c_stops_compiled_code_and_the_next_fit_works(capsys):
    model = vinemc.Model(ENDLESS)
    with ctrl_c_after(1.5):
        model.sample(progress=True)
    assert "choosing a sampler" in capsys.readouterr().err
    assert vinemc.Model(NORMAL, {"y": [1]}).sample(seed=1).trusted


def test_ctrl_c_says_how_to_resume_a_folder(tmp_path):
    model = vinemc.Model(SLOW, {"work": 1000, "y": 0})
    with ctrl_c_after(0.5) as caught:
        model.sample(draws=10**8, output=tmp_path)
    assert f"vinemc resume {tmp_path}" in caught.value.__notes__[0]


def test_ctrl_c_stops_local_threads():
    with ctrl_c_after(0.3):
        vinemc.sample_many(ENDLESS, [{}] * 8)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("ThreadPoolExecutor")]


def test_stopping_one_fit_leaves_those_of_other_threads_alone():
    model, endless, stopped = vinemc.Model(*SCHOOLS), vinemc.Model(ENDLESS), threading.Event()
    expected = model.sample(seed=1)

    def keep_sampling():
        while not stopped.is_set():
            assert_same_draws(model.sample(seed=1), expected)

    with ThreadPoolExecutor() as threads:
        others = [threads.submit(keep_sampling) for _ in range(2)]
        with ctrl_c_after(0.3):
            endless.sample()
        stopped.set()
    assert [other.exception() for other in others] == [None, None]


@on_linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_forked_after_a_fit_can_sample():
    model = vinemc.Model(NORMAL, {"y": [1]})
    expected = model.sample(seed=1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        assert_same_draws(child.submit(model.sample, seed=1).result(timeout=60), expected)


@on_linux
def test_compiling_many_models_does_not_grow_memory():
    def pages_after_compiling(count):
        for index in range(count):
            model = vinemc.Model(f"parameters {{ real x; }} model {{ x ~ normal({index}, 1); }}")
            assert model.log_density_gradient([0])[1][0] == index
        return int(Path("/proc/self/statm").read_text().split()[1])

    before = pages_after_compiling(500)
    # Machine code that was never freed would take at least a page a model.
    assert pages_after_compiling(10_000) - before < 250
