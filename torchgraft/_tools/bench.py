"""Times a model with the plugin and without it."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from rich.console import RenderableType

from torchgraft._core import jit
from torchgraft._core.jit import reloaded
from torchgraft._tools.compare import Comparer
from torchgraft._tools.gradients import Backward, Gradients, requiring_gradients
from torchgraft._tools.messages import cause_of
from torchgraft._tools.model_copy import Model, ModelCopy, copy_inputs
from torchgraft._tools.model_pair import ModelPair, observe_call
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
    """Of the first four calls together, or six with a backward. It includes all compilation."""
    calls: int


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
        yield table(["model", "", ">median", ">p99", ">warm-up", ">speed-up", "output"], rows)
        setting = f"{pluralize(self.threads, 'thread')}, {self.gradients}"
        yield line(f"\n{setting}. In brackets: the 10th to 90th percentile of the rounds.", "dim")
        for one in self.comparisons:
            if one.difference:
                yield line(f"{one.form.capitalize()}, {one.difference}. Run `torchgraft verify`.", "bold red")
            if not one.is_compiled:
                yield line(f"{one.form.capitalize()}, no compiled code ran: `torchgraft explain` says why.")
        yield from map(line, self.notes)


def _cells(latency: Latency) -> list[str]:
    return [duration(one) for one in (latency.median_seconds, latency.p99_seconds, latency.warm_up_seconds)]


def bench(
    model: Model,
    *inputs: object,
    method: str = "forward",
    threads: int | None = None,
    seconds: float = 2.0,
    progress: Callable[[str, float], object] | None = None,
    grad: bool | None = None,
    backward: Backward | None = None,
) -> Benchmark:
    """Time separately loaded copies of `model` with the plugin and without it, as it is and frozen.

    The two take turns in short rounds, so that drift in the machine hits both alike. A call's time includes
    its backward. `model` and `inputs` are not changed.

    Args:
        model: A ScriptModule or a ScriptFunction.
        inputs: The arguments of one call.
        method: The method to call.
        threads: PyTorch's intra-op threads during the run. By default they stay as they are.
        seconds: How long to measure each form, after its warm-up. At least five rounds are run.
        progress: Called with the form that is being measured, and the fraction of it that is done.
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
        workload = make_workload(model, method, inputs, grad=grad, backward=backward)
        comparisons = [measure("as loaded", workload)]
        frozen, notes = _frozen(workload)
        if frozen:
            try:
                comparisons.append(measure("frozen", frozen))
            except ValueError as error:
                notes = [f"The model does not run once it is frozen: {cause_of(error.__cause__ or error)}"]
        return Benchmark(torch.get_num_threads(), comparisons, notes, workload.gradients)


def _frozen(workload: Workload) -> tuple[Workload | None, list[str]]:
    """The same calls on a frozen model, if there can be one, and how that differs from the one given."""
    model, backward, notes = workload.model, workload.gradients.backward, []
    if not hasattr(model, "training"):  # Freezing removes it.
        return None, []
    if backward == "parameters" or (backward and not requiring_gradients(workload.inputs)):
        return None, ["No frozen copy is timed, since it has no parameters to differentiate."]
    if model.training:
        notes.append("The model was saved in training mode. The frozen copy is in evaluation mode.")
    with workload.gradients.mode():
        module = reloaded(model).eval()
        if backward == "all" and requiring_gradients(list(module.parameters())):
            notes.append(
                "The frozen copy has no parameters, so its backward computes only the inputs' gradients."
            )
        try:
            return replace(workload, model=jit.freeze(module, preserved_attrs=[workload.method])), notes
        except RuntimeError as error:
            return None, [f"The model cannot be frozen: {cause_of(error)}"]


def _compare(form: str, workload: Workload, seconds: float, report: Callable[[float], object]) -> Comparison:
    pair, inputs, warm_up_calls = ModelPair(workload, Comparer()), workload.inputs, workload.warm_up_calls
    differences = [pair.call(inputs) for _ in range(warm_up_calls)]
    stock, warm_up = pair.stock, dict(pair.seconds)
    if not stock.is_optimized:
        stock = workload.copy(has_plugin=False)
        warm_up[stock] = sum(observe_call(stock, inputs, call).seconds for call in range(warm_up_calls))
    times: dict[ModelCopy, list[float]] = {stock: [], pair.compiled: []}
    speedups: list[float] = []
    start = time.perf_counter()
    while len(speedups) < MIN_ROUNDS or time.perf_counter() - start < seconds:
        order = list(times)[:: 1 if len(speedups) % 2 else -1]
        latest = {model: _time_round(model, inputs, pair.writes_to_inputs) for model in order}
        for model, calls in latest.items():
            times[model] += calls
        speedups.append(statistics.median(latest[stock]) / statistics.median(latest[pair.compiled]))
        report(
            min(len(speedups) / MIN_ROUNDS, (time.perf_counter() - start) / max(seconds, ROUND_SECONDS), 1)
        )
    theirs, ours = (
        Latency(statistics.median(calls), _percentile(calls, 99), warm_up[model], len(calls))
        for model, calls in times.items()
    )
    spread = _percentile(speedups, 10), _percentile(speedups, 90)
    difference = next(filter(None, differences), None)
    return Comparison(
        form, theirs, ours, statistics.median(speedups), spread, pair.compiled_calls > 0, difference
    )


def _time_round(model: ModelCopy, inputs: Sequence[Any], writes_to_inputs: bool) -> list[float]:
    """The seconds of each call but the first, which only brings the weights back into the cache."""
    with model.scope():
        arguments, times = copy_inputs(inputs), list[float]()
        end = time.perf_counter() + ROUND_SECONDS
        try:
            while len(times) < 2 or time.perf_counter() < end:
                if writes_to_inputs:
                    arguments = copy_inputs(inputs)
                model.zero_grad(arguments)
                start = time.perf_counter()
                model.run(arguments)
                times.append(time.perf_counter() - start)
        except Exception as error:
            raise model.input_error(inputs, error) from error
    return times[1:]


def _percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
