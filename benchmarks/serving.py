"""Measures changing shapes, stalls during warm-up, the disk cache, and serving threads.

python -m benchmarks.serving [shapes] [stalls] [cache] [threads]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

import torchgraft
from benchmarks.contenders import fresh_call, grafted, onnx_export, onnx_session
from benchmarks.harness import print_row, print_titles, set_up
from benchmarks.streams import STREAMS, Inputs, Stream
from benchmarks.trained import TRAINED
from benchmarks.workloads import WORKLOADS, to_torchscript
from torchgraft._tools.timing import median_microseconds

PROCESSES = 5
# Prints the slowest call, and the time until compiled code has run or, without the plugin, two calls have.
WARM_UP = """
import sys, time, torch, torchgraft
torch.set_num_threads(1)
model, inputs, times = torch.jit.load(sys.argv[1]), torch.load(sys.argv[2]), []
with torch.inference_mode():
    while not (torchgraft.stats()["compiled_calls"] if torchgraft.is_enabled() else len(times) == 2):
        start = time.perf_counter()
        model(*inputs)
        times.append(time.perf_counter() - start)
print(max(times), sum(times))
"""


def serve(model: Callable[..., object], requests: Iterable[Inputs]) -> None:
    with torch.inference_mode():
        for inputs in requests:
            model(*inputs)


def onnx_stream(stream: Stream, requests: list[Inputs]) -> Callable[[], object]:
    changing = {
        f"input{i}": [
            dim
            for dim in range(tensor.dim())
            if any(one[i].size(dim) != tensor.size(dim) for one in requests)
        ]
        for i, tensor in enumerate(stream.example)
    }
    exported = onnx_export(stream.module, stream.example, input_names=list(changing), dynamic_axes=changing)
    session = onnx_session(exported)
    feeds = [{name: tensor.numpy() for name, tensor in zip(changing, one, strict=True)} for one in requests]
    return lambda: [session.run(None, feed) for feed in feeds]


def shapes() -> None:
    print_titles(
        [
            "model",
            "plans for 200 sizes",
            "fallbacks",
            "ONNX Runtime / torchgraft",
            "symbolic / static, median",
            "worst",
        ]
    )
    for name, build in STREAMS.items():
        stream = build()
        model, requests = stream.frozen(), list(stream.requests(200))
        torchgraft.reset_stats()
        with torchgraft.enabled(strict=True), torch.inference_mode():
            serve(model, requests)
            stats, sample = torchgraft.stats(), requests[-40:]
            mixed = median_microseconds(
                {"ours": partial(serve, model, sample), "onnx": onnx_stream(stream, sample)}, 7
            )
            ratios = []
            for inputs in sample[:9]:
                static = grafted(partial(stream.frozen(), *inputs))
                times = median_microseconds({"static": static, "symbolic": partial(model, *inputs)}, 30)
                ratios.append(times["symbolic"] / times["static"])
        figures = [mixed["onnx"] / mixed["ours"], statistics.median(ratios), max(ratios)]
        print_row(
            [
                name,
                str(stats["plans_compiled"]),
                str(stats["fallback_calls"]),
                *(f"{one:.2f}" for one in figures),
            ]
        )


def warm_ups(name: str, *environments: dict[str, str]) -> list[list[float]]:
    """For each environment, the medians of what WARM_UP prints in new processes, in milliseconds."""
    workload = (WORKLOADS | TRAINED)[name]()
    with tempfile.TemporaryDirectory() as folder:
        model, inputs = Path(folder, "model.pt"), Path(folder, "inputs.pt")
        torch.jit.freeze(to_torchscript(workload)).save(model)
        torch.save(workload[1], inputs)
        command = [sys.executable, "-W", "ignore", "-c", WARM_UP, model, inputs]
        rounds = [
            [subprocess.check_output(command, env=os.environ | one).split() for one in environments]
            for _ in range(PROCESSES)
        ]
    return [
        [1e3 * statistics.median(map(float, figures)) for figures in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    ]


def stalls() -> None:
    print_titles(["slowest call, ms", "stock", "in the background", "ratio"])
    for name in ("wide_deep_b64", "layernorm_lstm", "minilm_encoder", "inverted_residuals"):
        (stock, _), (ours, _) = warm_ups(name, {}, {"TORCHGRAFT": "1", "TORCHGRAFT_BACKGROUND": "1"})
        print_row([name, *(f"{one:.1f}" for one in (stock, ours, ours / stock))])


def cache() -> None:
    print_titles(["time to steady state, ms", "stock", "no cache", "from the cache", "ratio"])
    with tempfile.TemporaryDirectory() as folder:
        for name in ("minilm_encoder", "inverted_residuals", "resnet18_224"):
            on = {"TORCHGRAFT": "1"}
            (_, stock), (_, cold), (_, cached) = warm_ups(name, {}, on, on | {"TORCHGRAFT_CACHE_DIR": folder})
            print_row([name, *(f"{one:.1f}" for one in (stock, cold, cached, cold / cached))])


def threads() -> None:
    print_titles(["model", "throughput of two serving threads / one"])
    for name, calls in (("minilm_encoder", 30), ("radial_filter", 100), ("layernorm_lstm", 100)):
        work = partial(serve, grafted(fresh_call(WORKLOADS[name]())), [()] * calls)
        with (
            torchgraft.enabled(strict=True),
            ThreadPoolExecutor(2, initializer=partial(torch.set_num_threads, 1)) as pool,
        ):

            def run(count: int, work: Callable[[], None] = work, pool: ThreadPoolExecutor = pool) -> None:
                for task in [pool.submit(work) for _ in range(count)]:
                    task.result()

            times = median_microseconds({"one": partial(run, 1), "two": partial(run, 2)}, 20)
        print_row([name, f"{2 * times['one'] / times['two']:.2f}"])


def main() -> None:
    sections = {one.__name__: one for one in (shapes, stalls, cache, threads)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    chosen = parser.parse_args().sections or sections
    if unknown := set(chosen) - sections.keys():
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    set_up(1)
    for name in chosen:
        sections[name]()
        print()


if __name__ == "__main__":
    main()
