"""Sets a benchmark up, checks and times its contenders, and prints Markdown tables."""

import os
import sys
import time
import warnings
from collections.abc import Callable

import torch

import torchgraft
from benchmarks.contenders import Call, Peers, eager, fresh_call, grafted
from benchmarks.workloads import Workload
from torchgraft._tools.timing import median_microseconds

# With glibc's defaults, page faults make the peers up to five times slower.
MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": "2000000000", "MALLOC_MMAP_THRESHOLD_": "33554432"}


def set_up(threads: int) -> None:
    """First starts the program again with MALLOC_SETTINGS, which glibc reads only at start-up."""
    if not MALLOC_SETTINGS.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | MALLOC_SETTINGS)
    warnings.simplefilter("ignore")
    torchgraft.disable()
    torch.set_num_threads(threads)


def as_tensors(output: object) -> list[torch.Tensor]:
    return [torch.as_tensor(part) for part in (output if isinstance(output, (tuple, list)) else [output])]


def is_right(call: Call, expected: list[torch.Tensor]) -> bool:
    got = as_tensors(call())
    if [(a.shape, a.dtype) for a in got] != [(b.shape, b.dtype) for b in expected]:
        return False
    return all(torch.allclose(a, b, rtol=1e-4, atol=1e-4) for a, b in zip(got, expected, strict=True))


def measure(name: str, build: Callable[[], Workload], peers: Peers, frozen: bool, rounds: int) -> list[str]:
    calls: dict[str, Call] = {}
    for peer, prepare in peers.items():
        try:
            calls[peer] = prepare(build())  # Some peers change the module, so each gets its own.
        except Exception as error:
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            print(f"{name}: {peer} is left out: {reason}", file=sys.stderr)

    ours = fresh_call(build(), frozen)
    torchgraft.reset_stats()
    start = time.perf_counter()
    calls["torchgraft"] = grafted(ours)
    warm_up = time.perf_counter() - start

    reference = eager(build())  # A model with state has then had as many calls as the others.
    with torchgraft.enabled(strict=True), torch.inference_mode():
        expected = as_tensors(reference())
        right = {contender: call for contender, call in calls.items() if is_right(call, expected)}
        if "torchgraft" not in right:
            sys.exit(f"{name}: torchgraft's output is wrong")
        times = median_microseconds(right, rounds)

    stats = torchgraft.stats()
    cells = [f"{times[peer]:.1f}" if peer in times else "wrong" if peer in calls else "-" for peer in peers]
    best = min((times[peer] for peer in peers if peer in times), default=float("nan"))
    ran_compiled = stats["compiled_calls"] > 0 and stats["fallback_calls"] == 0
    ratio = f"{best / times['torchgraft']:.2f}" + ("" if ran_compiled else " (not all compiled)")
    return [name, *cells, f"{times['torchgraft']:.1f}", ratio, str(stats["regions"]), f"{warm_up:.2f}"]


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_titles(titles: list[str]) -> None:
    print_row(titles)
    print_row(["---"] + ["---:"] * (len(titles) - 1))


def print_header(peers: Peers, *more: str) -> None:
    print_titles(["model", *peers, "torchgraft", "best peer / torchgraft", "regions", "warm-up, s", *more])
