"""Records a model's warm calls, and works out where their time goes."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

import torch

from torchgraft import _C
from torchgraft._core import plugin
from torchgraft._tools.advice import advise
from torchgraft._tools.arguments import Arguments
from torchgraft._tools.explanation import Explanation, GuardMiss, LeftOut, Listing, Region
from torchgraft._tools.gradients import DIFFERENTIATES, Backward, requiring_gradients
from torchgraft._tools.graph_node import GraphNode
from torchgraft._tools.messages import describe, signature
from torchgraft._tools.model_copy import Model, ModelCopy, copy_inputs
from torchgraft._tools.workload import Workload, make_workload

Stage = Literal["graphs", "program", "schedule", "loops", "assembly"]

MIN_CALLS, MAX_CALLS, SECONDS = 3, 1000, 0.3
FIRST_TRIAL, TRIAL_SECONDS = 16, 1.0
"""The call on which a slow plan is dropped, and how long the warm-up may go on to get past it."""
REGION, GUARD = "torchgraft::Region", "torchgraft::Guard"
NO_REASON = "the executor added it, or its own fuser left it"
ENGINE = "autograd's engine, with the backward of whatever is left out"


def explain(
    model: Model,
    *inputs: object,
    method: str = "forward",
    show: Iterable[Stage] = (),
    kwargs: Mapping[str, Any] | None = None,
    more_inputs: Iterable[Arguments] = (),
    grad: bool | None = None,
    backward: Backward | None = None,
) -> Explanation:
    """Run a separately loaded copy of `model` with the plugin, and report what is compiled and what is not.

    The calls run in the caller's autocast mode. `model` and `inputs` are not changed.

    Args:
        model: A ScriptModule or a ScriptFunction.
        inputs: The arguments of one call.
        method: The method to call.
        show: The listings to keep: "graphs", "program", "schedule", "loops" and "assembly".
        kwargs: As for `verify`.
        more_inputs: As for `verify`.
        grad: Whether gradients are on. By default they are if the caller has them on, or if something
            differentiates.
        backward: As for `verify`.

    Raises:
        ValueError: There is no such method, or it fails on `inputs`.
    """
    stages: set[str] = {show} if isinstance(show, str) else set(show)
    if unknown := stages - set(get_args(Stage)):
        raise ValueError(f"cannot show '{unknown.pop()}', only: {', '.join(get_args(Stage))}")
    workload = make_workload(
        model,
        method,
        inputs,
        kwargs=kwargs,
        more_inputs=more_inputs,
        grad=grad,
        backward=backward,
        default_grad=torch.is_grad_enabled(),
    )
    subject, recording = workload.copy(has_plugin=True), _C.Recording(stages, None)
    with torch.random.fork_rng(devices=[]), subject.scope(), recording:
        calls, seconds = _run(subject, workload, recording)

    steps = recording.steps()
    regions = regions_of(recording, calls)
    numbers: dict[int | None, int] = {step: region.number for step, region in regions.items()}
    compiled = sum(_compiled_seconds(steps[step]) for step in regions)
    recorded = sum(step.seconds + step.backward_seconds for step in steps)
    is_trainable = bool(requiring_gradients((subject.parameters, workload.requests)))
    left_out = _left_out(steps, calls)
    return Explanation(
        signature=signature(subject.schema),
        inputs=[describe(one) for one in workload.requests[0]],
        more_inputs=len(workload.requests) - 1,
        seconds=seconds / calls,
        compiled_share=compiled / seconds,
        left_out_share=(recorded - compiled) / seconds,
        records_gradients=workload.gradients.are_computed or (workload.gradients.are_on and is_trainable),
        gradients=workload.gradients,
        regions=list(regions.values()),
        left_out=left_out,
        guard_misses=[
            GuardMiss(numbers.get(index), cause, count / calls, in_backward)
            for index, step in enumerate(steps)
            for in_backward, misses in ((False, step.misses), (True, step.backward_misses))
            for cause, count in misses.items()
        ],
        registered_rules=recording.registered_rules,
        built_in_rules=recording.built_in_rules,
        advice=advise(subject, workload.requests, left_out, seconds / calls),
        listings=[Listing(numbers.get(one.step), one.stage, one.text) for one in recording.listings()],
        graph=_graph(recording.operators(), steps, numbers),
    )


def _run(subject: ModelCopy, workload: Workload, recording: _C.Recording) -> tuple[int, float]:
    """The number of warm calls, and the time that they took together."""

    def call(inputs: Sequence[Any]) -> float:
        arguments = copy_inputs(inputs)
        subject.zero_grad(arguments)
        start = time.perf_counter()
        try:
            subject.run(arguments)
        except Exception as error:
            raise subject.input_error(inputs, error) from error
        return time.perf_counter() - start

    for inputs in workload.warm_up():
        call(inputs)
        plugin.wait()
    end = time.perf_counter() + TRIAL_SECONDS
    for _ in range(FIRST_TRIAL):
        if time.perf_counter() < end:
            call(workload.requests[0])
    recording.reset_counts()
    calls, seconds, end = 0, 0.0, time.perf_counter() + SECONDS
    while calls < MIN_CALLS or (calls < MAX_CALLS and time.perf_counter() < end):
        calls, seconds = calls + len(workload.requests), seconds + sum(map(call, workload.requests))
    return calls, seconds


def regions_of(recording: _C.Recording, calls: int) -> dict[int, Region]:
    """The regions that ran, by the index of their step. The numbering counts those that did not run too."""
    members = defaultdict(list)
    for operator in recording.operators():
        members[operator.step].append(operator)
    steps = [(index, step) for index, step in enumerate(recording.steps()) if step.kind == REGION]
    return {
        index: Region(
            number,
            next((one.source for one in members[index] if one.source), step.source),
            dict(Counter(one.kind for one in members[index]).most_common()),
            step.calls / calls,
            step.seconds / calls,
            step.backward_calls / calls,
            step.backward_seconds / calls,
        )
        for number, (index, step) in enumerate(steps, start=1)
        if step.calls
    }


def _compiled_seconds(step: _C.Step) -> float:
    """The runs of a backward are timed together, so each counts as equally long."""
    compiled_runs = step.backward_calls - sum(step.backward_misses.values())
    return step.compiled_seconds + step.backward_seconds * compiled_runs / max(step.backward_calls, 1)


def _reason(step: _C.Step) -> str:
    return ENGINE if step.kind in DIFFERENTIATES else step.reason or NO_REASON


def _left_out(steps: Sequence[_C.Step], calls: int) -> list[LeftOut]:
    groups = defaultdict(list)
    for step in steps:
        if step.calls and step.kind not in (REGION, GUARD):
            groups[step.kind, _reason(step), step.source].append(step)
    rows = [
        LeftOut(*key, sum(one.calls for one in group) / calls, sum(one.seconds for one in group) / calls)
        for key, group in groups.items()
    ]
    return sorted(rows, key=lambda row: -row.seconds)


def _graph(
    operators: Sequence[_C.Operator], steps: Sequence[_C.Step], numbers: dict[int | None, int]
) -> list[GraphNode]:
    """The optimized graph, without the operators that never ran."""
    positions: dict[int, int] = {}
    nodes: list[GraphNode] = []
    for index, operator in enumerate(operators):
        step = None if operator.step is None else steps[operator.step]
        if step and not step.calls:
            continue
        reason = _reason(step) if step and step.kind != REGION else None
        operands = sorted(positions[one] for one in operator.operands if one in positions)
        positions[index] = len(nodes)
        nodes.append(GraphNode(operator.kind, operator.source, numbers.get(operator.step), reason, operands))
    return nodes
