"""Times a model with the plugin and without it."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import torch
from rich import filesize
from rich.console import RenderableType

from torchgraft._tools.arguments import Arguments
from torchgraft._tools.freezing import frozen_form
from torchgraft._tools.gradients import Backward, Gradients
from torchgraft._tools.memory import peak_bytes
from torchgraft._tools.messages import cause_of
from torchgraft._tools.model_copy import Model, ModelCopy, copy_inputs
from torchgraft._tools.model_pair import ModelPair
from torchgraft._tools.outcome import observe_call
from torchgraft._tools.report import Report, duration, line, pluralize, table
from torchgraft._tools.timing import using_threads
from torchgraft._tools.workload import Workload, make_workload

ROUND_SECONDS = 0.02
MIN_ROUNDS = 5
MAX_SECONDS = 3600


@dataclass(frozen=True)
class Latency:
    """How long the calls of one copy took."""

    median_seconds: float
    p99_seconds: float
    warm_up_seconds: float
    """Of the first four calls, or six with a backward, and of `more_inputs`. It includes compiling."""
    calls: int
    peak_bytes: int | None
    """Of all tensors in a warm call, with the weights. None while the caller runs PyTorch's profiler."""


@dataclass(frozen=True)
class Comparison:
    """Stock TorchScript against torchgraft, on one form of the model."""

    form: str
    """"as loaded" or "frozen"."""
    stock: Latency
    torchgraft: Latency
    speedup: float
    """The median speed-up over the rounds."""
    speedup_range: tuple[float, float]
    """Its 10th and 90th percentile."""
    is_compiled: bool
    """Whether any compiled code ran."""
    difference: str | None
    """The first difference between the two during the warm-up."""
    pay_back_calls: int | None
    """After how many calls compiling has paid for itself. None if it never does."""


@dataclass(frozen=True)
class Benchmark(Report):
    """The result of `bench`."""

    threads: int
    comparisons: list[Comparison]
    notes: list[str]
    gradients: Gradients

    def _renderables(self) -> Iterator[RenderableType]:
        rows = []
        for one in self.comparisons:
            low, high = one.speedup_range
            verdict = [f"{one.speedup:.2f}x ({low:.2f}-{high:.2f})", "DIFFERS" if one.difference else "same"]
            rows += [
                [one.form, "stock", *_cells(one.stock), "", ""],
                ["", "torchgraft", *_cells(one.torchgraft), *verdict],
            ]
        yield table(["model", "", ">median", ">p99", ">memory", ">warm-up", ">speed-up", "output"], rows)
        setting = f"{pluralize(self.threads, 'thread')}, {self.gradients}"
        yield line(f"\n{setting}. In brackets: the 10th to 90th percentile of the rounds.", "dim")
        for one in self.comparisons:
            if one.difference:
                yield line(f"{one.form.capitalize()}, {one.difference}. Run `torchgraft verify`.", "bold red")
            if one.pay_back_calls:
                yield line(
                    f"{one.form.capitalize()}, compiling pays for itself after {one.pay_back_calls:,} calls."
                )
            elif one.is_compiled:
                yield line(f"{one.form.capitalize()}, compiling never pays for itself.")
            else:
                yield line(f"{one.form.capitalize()}, no compiled code ran: `torchgraft explain` says why.")
        yield from map(line, self.notes)


def _cells(latency: Latency) -> list[str]:
    memory = "" if latency.peak_bytes is None else filesize.decimal(latency.peak_bytes)
    return [
        duration(latency.median_seconds),
        duration(latency.p99_seconds),
        memory,
        duration(latency.warm_up_seconds),
    ]


def bench(
    model: Model,
    *inputs: object,
    method: str = "forward",
    threads: int | None = None,
    seconds: float = 2.0,
    progress: Callable[[str, float], object] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    more_inputs: Iterable[Arguments] = (),
    grad: bool | None = None,
    backward: Backward | None = None,
) -> Benchmark:
    """Time separately loaded copies of `model` with the plugin and without it, as it is and frozen.

    The two take turns in short rounds, so that drift in the machine hits both alike. A call's time includes
    its backward. Memory is measured apart, with PyTorch's profiler. `model` and `inputs` are not changed.

    Args:
        model: A ScriptModule or a ScriptFunction.
        inputs: The arguments of one call.
        method: The method to call.
        threads: PyTorch's intra-op threads during the run. By default they stay as they are.
        seconds: How long to measure each form, after its warm-up. At least five rounds are run.
        progress: Called with the form that is being measured, and the fraction of it that is done.
        kwargs: As for `verify`.
        more_inputs: As for `verify`.
        grad: As for `verify`.
        backward: As for `verify`.

    Raises:
        ValueError: There is no such method, or it fails on `inputs` without the plugin.
    """
    if not 0 <= seconds <= MAX_SECONDS:
        raise ValueError(f"seconds must be between 0 and {MAX_SECONDS}, but it is {seconds}")
    report = progress or (lambda _form, _done: None)

    def measure(form: str, workload: Workload) -> Comparison:
        report(form, 0)
        return _compare(form, workload, seconds, partial(report, form))

    with using_threads(threads):
        workload = make_workload(
            model, method, inputs, kwargs=kwargs, more_inputs=more_inputs, grad=grad, backward=backward
        )
        comparisons = [measure("as loaded", workload)]
        frozen, notes = frozen_form(workload)
        if frozen:
            try:
                comparisons.append(measure("frozen", frozen))
            except ValueError as error:
                notes = [f"The model does not run once it is frozen: {cause_of(error.__cause__ or error)}"]
        return Benchmark(torch.get_num_threads(), comparisons, notes, workload.gradients)


def _compare(form: str, workload: Workload, seconds: float, report: Callable[[float], object]) -> Comparison:
    pair, warm_up_calls = ModelPair(workload), workload.warm_up()
    difference = next(filter(None, [pair.call(inputs) for inputs in warm_up_calls]), None)
    stock, warm_up = pair.stock, dict(pair.seconds)
    if not stock.is_optimized:
        stock = workload.copy(has_plugin=False)
        warm_up[stock] = sum(observe_call(stock, inputs, seed=0).seconds for inputs in warm_up_calls)
    times: dict[ModelCopy, list[float]] = {stock: [], pair.compiled: []}
    speedups: list[float] = []
    savings: list[float] = []
    start = time.perf_counter()
    while len(speedups) < MIN_ROUNDS or time.perf_counter() - start < seconds:
        typical = {}
        for model in list(times)[:: 1 if len(speedups) % 2 else -1]:
            by_request = _time_round(model, workload.requests, pair.writes_to_inputs)
            times[model] += chain(*by_request)
            typical[model] = statistics.mean(map(statistics.median, by_request))
        speedups.append(typical[stock] / typical[pair.compiled])
        savings.append(typical[stock] - typical[pair.compiled])
        report(
            min(len(speedups) / MIN_ROUNDS, (time.perf_counter() - start) / max(seconds, ROUND_SECONDS), 1)
        )
    theirs, ours = (
        Latency(
            statistics.median(calls),
            _percentile(calls, 99),
            warm_up[model],
            len(calls),
            peak_bytes(workload, has_plugin=model is not stock),
        )
        for model, calls in times.items()
    )
    spread = _percentile(speedups, 10), _percentile(speedups, 90)
    is_compiled = pair.compiled_calls > 0
    saving = statistics.median(savings) if is_compiled else 0
    pays_back = pay_back_calls(len(warm_up_calls), ours.warm_up_seconds - theirs.warm_up_seconds, saving)
    return Comparison(
        form, theirs, ours, statistics.median(speedups), spread, is_compiled, difference, pays_back
    )


def pay_back_calls(warm_up_calls: int, extra_seconds: float, saved_seconds: float) -> int | None:
    """When a saving in each warm call has made up for the extra time of the warm-up. None if never."""
    return warm_up_calls + math.ceil(max(extra_seconds, 0) / saved_seconds) if saved_seconds > 0 else None


def _time_round(
    model: ModelCopy, requests: Sequence[Sequence[Any]], writes_to_inputs: bool
) -> list[list[float]]:
    """For each request, the seconds of its calls. An untimed call first brings the weights into the cache."""

    def call(position: int) -> float:
        arguments = copy_inputs(requests[position]) if writes_to_inputs else copies[position]
        model.zero_grad(arguments)
        start = time.perf_counter()
        try:
            model.run(arguments)
        except Exception as error:
            raise model.input_error(requests[position], error) from error
        return time.perf_counter() - start

    with model.scope():
        copies, times = [copy_inputs(one) for one in requests], [list[float]() for _ in requests]
        end = time.perf_counter() + ROUND_SECONDS
        call(-1)
        while not times[0] or time.perf_counter() < end:
            for position, calls in enumerate(times):
                calls.append(call(position))
    return times


def _percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
