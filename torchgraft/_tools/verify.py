"""Checks that a model gives the same answers with the plugin as without it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from rich.console import RenderableType
from torch.utils._pytree import tree_leaves

from torchgraft import _C
from torchgraft._tools.arguments import Arguments
from torchgraft._tools.compare import Comparer
from torchgraft._tools.explain import regions_of
from torchgraft._tools.gradients import Backward, Gradients
from torchgraft._tools.model_copy import Model, copy_inputs
from torchgraft._tools.model_pair import ModelPair
from torchgraft._tools.outcome import observe_call
from torchgraft._tools.report import Report, line, pluralize
from torchgraft._tools.workload import Workload, make_workload


@dataclass(frozen=True)
class DifferingRegion:
    """A region whose machine code and original nodes give different results for the same inputs."""

    number: int
    """The same number as in `explain`."""
    source: str
    operators: dict[str, int]
    difference: str


@dataclass(frozen=True)
class Verification(Report):
    """The result of `verify`. It is true if no difference was found."""

    ok: bool
    calls: int
    """The calls that were compared. If one differed, it is the last."""
    compiled_calls: int
    """Runs of a region as machine code. With none, the plugin had no part in the answers."""
    largest_error: float
    difference: str | None
    region: DifferingRegion | None
    """The first region that differs, if one does."""
    registered_rules: list[str]
    """After a difference, the user's rules that had fired."""
    gradients: Gradients
    compared_gradients: list[str]
    """The inputs and parameters that a backward has left a gradient in."""
    by_own_error: int
    """The tensors that were beyond the tolerance, but about as accurate as without the plugin."""
    failed_calls: int
    """Calls that raise without the plugin. Only their errors and writes can be compared."""
    backward_operators: list[str]
    """After a difference, the operators of the regions that have a compiled backward."""

    def __bool__(self) -> bool:
        return self.ok

    def _renderables(self) -> Iterator[RenderableType]:
        if self.ok:
            mode = f", {self.gradients}" if self.gradients.are_on else ""
            yield line(f"Same answers in {pluralize(self.calls, 'call')}{mode}.", "bold green")
            if self.compared_gradients:
                yield line(
                    f"That includes the gradients of {pluralize(len(self.compared_gradients), 'tensor')}."
                )
            if self.by_own_error:
                yield line(
                    f"The model amplifies rounding, so {pluralize(self.by_own_error, 'tensor')} "
                    "had to be judged by stock's own error."
                )
            if self.failed_calls:
                yield line(
                    f"{self.failed_calls} of the calls raised the same error with and without the plugin."
                )
            yield line(
                f"Compiled regions ran {pluralize(self.compiled_calls, 'time')}. "
                f"The largest rounding difference was {self.largest_error:.2g}."
                if self.compiled_calls
                else "No compiled code ran: `torchgraft explain` says why."
            )
            return
        yield line(f"Call {self.calls} differs: {self.difference}.", "bold red")
        if region := self.region:
            place = f", from {region.source}" if region.source else ""
            yield line(
                f"The first region that differs is region {region.number}{place}: {region.difference}."
            )
            names = ",".join(kind.removeprefix("aten::") for kind in region.operators)
            yield line(f"To work around it, turn off some of its operators: TORCHGRAFT_EXCLUDE={names}")
            if self.registered_rules:
                yield line(f"These rules fired too: {', '.join(self.registered_rules)}.")
        elif self.registered_rules:
            yield line(f"No region differs. Check the rules that fired: {', '.join(self.registered_rules)}.")
        elif self.backward_operators:
            names = ",".join(kind.removeprefix("aten::") for kind in self.backward_operators)
            yield line(
                "No region's forward differs, so a compiled backward may. To find it, turn off some of their "
                f"operators: TORCHGRAFT_EXCLUDE={names}"
            )
        else:
            yield line(
                "No region differs by more than the tolerance. The model may amplify rounding, as argmax "
                "does near a tie, or it may not be deterministic."
            )


def verify(
    model: Model,
    *inputs: object,
    method: str = "forward",
    variations: int = 5,
    rtol: float | None = None,
    atol: float | None = None,
    kwargs: Mapping[str, Any] | None = None,
    more_inputs: Iterable[Arguments] = (),
    grad: bool | None = None,
    backward: Backward | None = None,
) -> Verification:
    """Compare two separately loaded copies of `model`, one with the plugin and one without.

    Both warm up on `inputs`, and then get variations of them, with the values shuffled and floats scaled.
    After every call the outputs, gradients, inputs, attributes, errors and random streams must agree.
    `model` and `inputs` are not changed.

    Args:
        model: A ScriptModule or a ScriptFunction.
        inputs: The arguments of one call.
        method: The method to call.
        variations: How many other inputs to try.
        rtol: The relative tolerance for floats. The default goes by dtype, and is 1e-4 for float32.
        atol: The absolute tolerance, 1e-6 for float32. With neither, a value beyond the defaults still
            passes if it is about as near to the float64 result as stock's values are.
        kwargs: Keyword arguments that go with `inputs`.
        more_inputs: Further calls, such as with other sizes. Each is a tuple of arguments, or a dict of
            keyword arguments.
        grad: Whether gradients are on. By default they are only if something differentiates.
        backward: The gradients that a backward after each call computes: "inputs", "parameters" or "all".
            It is "all" by default if an input requires gradients, and the script does not differentiate.

    Raises:
        ValueError: There is no such method, or it fails on `inputs` without the plugin.
    """
    if variations < 0:
        raise ValueError(f"the number of variations cannot be negative, but it is {variations}")
    workload = make_workload(
        model, method, inputs, kwargs=kwargs, more_inputs=more_inputs, grad=grad, backward=backward
    )
    pair = ModelPair(workload, rtol, atol)
    difference = None
    while not difference and pair.calls < len(workload.warm_up()) + variations:
        difference = pair.call(_inputs_of_call(workload, pair.calls))
    region, rules, backward_operators = (
        _locate(workload, pair.calls, Comparer(rtol, atol)) if difference else (None, [], [])
    )
    return Verification(
        ok=not difference,
        calls=pair.calls,
        compiled_calls=pair.compiled_calls,
        largest_error=pair.comparer.largest_error,
        by_own_error=pair.comparer.by_own_error,
        difference=difference,
        region=region,
        registered_rules=rules,
        gradients=workload.gradients,
        compared_gradients=sorted(pair.gradients),
        failed_calls=pair.failed_calls,
        backward_operators=backward_operators,
    )


def _locate(
    workload: Workload, calls: int, comparer: Comparer
) -> tuple[DifferingRegion | None, list[str], list[str]]:
    """Replays the calls, with each region also running its original nodes.

    Gives the first region that differs, the rules that fired, and the operators of the regions' backwards.
    """
    differences: list[tuple[int, str]] = []

    def compare(step: int, compiled: list[Any], original: list[Any]) -> None:
        if not differences and (difference := comparer.difference("its result", compiled, original)):
            differences.append((step, difference))

    model, recording = workload.copy(has_plugin=True), _C.Recording(set(), compare)
    with recording:
        for call in range(calls):
            observe_call(model, _inputs_of_call(workload, call), seed=call)
    regions, rules = regions_of(recording, calls), list(recording.registered_rules)
    backward = sorted({kind for one in regions.values() if one.backward_runs for kind in one.operators})
    if not differences:
        return None, rules, backward
    step, difference = differences[0]
    region = regions[step]
    return DifferingRegion(region.number, region.source, region.operators, difference), rules, backward


def _inputs_of_call(workload: Workload, call: int) -> Sequence[Any]:
    warm_up, requests = workload.warm_up(), workload.requests
    if call < len(warm_up):
        return warm_up[call]
    varied, generator = copy_inputs(requests[call % len(requests)]), torch.Generator().manual_seed(call)
    for leaf in tree_leaves(varied):
        if isinstance(leaf, torch.Tensor) and _can_vary(leaf):
            leaf.detach().copy_(_varied(leaf.detach(), generator))
    return varied


def _varied(tensor: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Integers move only along the longest dimension, so that the pairs of an edge list stay together."""
    if not tensor.is_floating_point() and tensor.dim() > 0:
        dim = tensor.shape.index(max(tensor.shape))
        return tensor.index_select(
            dim, torch.randperm(tensor.size(dim), generator=generator).to(tensor.device)
        )
    values = tensor.flatten()[torch.randperm(tensor.numel(), generator=generator)]
    if tensor.is_floating_point():
        values = values * (0.5 + torch.rand(tensor.numel(), generator=generator)).to(tensor.device)
    return values.view(tensor.shape)


def _can_vary(tensor: torch.Tensor) -> bool:
    """Whether the values may be shuffled. Ascending integers may be offsets, which must stay sorted."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized or 0 in tensor.stride():
        return False
    values = tensor.flatten()
    return tensor.dtype not in (torch.int32, torch.int64) or bool((values[1:] < values[:-1]).any())
