"""The calls that a tool is asked to make: the model, its arguments and its gradients."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, get_args

import torch

from torchgraft._tools.arguments import Arguments, by_position, of_one_call
from torchgraft._tools.gradients import (
    Backward,
    Gradients,
    differentiable,
    differentiates,
    requiring_gradients,
)
from torchgraft._tools.model_copy import Model, ModelCopy, copy_inputs
from torchgraft._tools.timing import WARM_UP_CALLS, WARM_UP_CALLS_WITH_BACKWARD


@dataclass(frozen=True)
class Workload:
    model: Model
    method: str
    requests: Sequence[tuple[Any, ...]]
    """The arguments of each call, by position."""
    gradients: Gradients

    def warm_up(self) -> list[tuple[Any, ...]]:
        """The calls after which every request has been compiled for."""
        first, *others = self.requests
        return [first] * (
            WARM_UP_CALLS_WITH_BACKWARD if self.gradients.are_computed else WARM_UP_CALLS
        ) + others

    def copy(self, *, has_plugin: bool) -> ModelCopy:
        return ModelCopy(self.model, self.method, self.gradients, has_plugin=has_plugin)

    def reference(self) -> ModelCopy:
        """The copy whose answers count.

        Once warm, PyTorch's executor has other gradients than eager mode at ties and bounds, and zeros for
        None. The plugin gives eager's, as the executor does when it does not optimize.
        """
        is_optimized = not self.gradients.are_on
        return ModelCopy(self.model, self.method, self.gradients, has_plugin=False, is_optimized=is_optimized)


def make_workload(
    model: Model,
    method: str,
    inputs: Sequence[Any],
    *,
    kwargs: Mapping[str, Any] | None,
    more_inputs: Iterable[Arguments],
    grad: bool | None,
    backward: Backward | None,
    default_grad: bool = False,
) -> Workload:
    """Decides what `grad` and `backward` leave open. `default_grad` applies if nothing differentiates."""
    if backward is not None and backward not in get_args(Backward):
        raise ValueError(f"backward must be one of {', '.join(get_args(Backward))}, but it is {backward!r}")
    if backward and grad is False:
        raise ValueError("a backward needs gradients, but they are turned off")
    sample = ModelCopy(model, method, Gradients(True), has_plugin=False)
    requests = [by_position(sample.schema, inputs, kwargs or {})]
    requests += [of_one_call(sample.schema, one) for one in more_inputs]
    plain = Workload(model, method, requests, Gradients(default_grad if grad is None else grad))
    if grad is False:
        return plain
    in_script = differentiates(sample.module._c._get_method(method).inlined_graph)
    wanted = replace(plain, gradients=Gradients(True, in_script, backward))
    if backward:
        has_parameters = bool(requiring_gradients(sample.parameters))
        wanted = wanted if backward == "parameters" else _with_differentiable_inputs(wanted)
        _check_targets(backward, bool(requiring_gradients(wanted.requests)), has_parameters)
        return wanted
    if in_script:  # Some scripts leave it to their host to say which inputs require gradients.
        return _first_that_runs(wanted, _with_differentiable_inputs(wanted))
    if requiring_gradients(requests) and torch.is_grad_enabled():
        return _first_that_runs(replace(plain, gradients=Gradients(True, backward="all")), plain)
    return plain


def _with_differentiable_inputs(workload: Workload) -> Workload:
    """If no input requires gradients, all of those that can do."""
    if requiring_gradients(workload.requests):
        return workload
    with workload.gradients.mode():
        requests = [copy_inputs(one) for one in workload.requests]
        for tensor in differentiable(requests):
            tensor.requires_grad_()
    return replace(workload, requests=requests)


def _check_targets(backward: Backward, has_inputs: bool, has_parameters: bool) -> None:
    causes = {}
    if backward != "parameters":
        causes["no input is a floating-point tensor"] = not has_inputs
    if backward != "inputs":
        causes["the model has no parameter that requires gradients"] = not has_parameters
    if all(causes.values()):
        raise ValueError(f"there is nothing to differentiate: {', and '.join(causes)}")


def _first_that_runs(*workloads: Workload) -> Workload:
    """Without the plugin. If none does, the last, whose error the tool goes on to report."""
    for workload in workloads[:-1]:
        model = workload.reference()
        with torch.random.fork_rng(devices=[]), model.scope(), suppress(Exception):
            model.run(copy_inputs(workload.requests[0]))
            return workload
    return workloads[-1]
