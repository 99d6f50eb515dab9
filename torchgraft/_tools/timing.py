"""Times several ways to run one model against each other."""

import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch

MAX_THREADS = 4096
ROUND_SECONDS = 0.01
WARM_UP_CALLS = 4
"""One call profiles and one compiles. The executor's autodiff graphs and fallbacks need two more."""
WARM_UP_CALLS_WITH_BACKWARD = 6
"""A backward is compiled when it is first called, and may split its region."""


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise ValueError(f"threads must be between 1 and {MAX_THREADS}, but it is {threads}")
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _seconds_per_call(call: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def median_microseconds(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Times warm contenders in shuffled, interleaved rounds, so that drift in the machine hits all alike."""
    calls = {
        name: max(1, round(ROUND_SECONDS / _seconds_per_call(call, 5))) for name, call in contenders.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(contenders), len(contenders)):
            contenders[name]()  # Brings its weights back into the cache.
            samples[name].append(_seconds_per_call(contenders[name], calls[name]))
    return {name: 1e6 * statistics.median(times) for name, times in samples.items()}
