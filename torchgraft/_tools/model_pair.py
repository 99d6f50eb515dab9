"""Calls a model with the plugin and without it, and compares the effects of each call."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from torchgraft._core import plugin
from torchgraft._tools.compare import Comparer
from torchgraft._tools.messages import cause_of
from torchgraft._tools.outcome import Outcome, observe_call
from torchgraft._tools.own_error import OwnError
from torchgraft._tools.ties import in_order_of
from torchgraft._tools.workload import Workload


class ModelPair:
    """Both copies get the same calls in the same order, so a model with state stays comparable."""

    def __init__(self, workload: Workload, rtol: float | None = None, atol: float | None = None) -> None:
        """A tolerance that is given is the only measure. The default ones give way to stock's own error."""
        self._own_error = OwnError(workload)
        self.comparer = Comparer(rtol, atol, self._own_error if rtol is None and atol is None else None)
        self.stock = workload.reference()
        self.compiled = workload.copy(has_plugin=True)
        self.calls = 0
        self.compiled_calls = 0
        self.failed_calls = 0
        self.gradients: set[str] = set()
        self.writes_to_inputs = False
        self.seconds = {self.stock: 0.0, self.compiled: 0.0}
        self._untried = {id(one) for one in workload.requests}

    def call(self, inputs: Sequence[Any]) -> str | None:
        """The first difference, or None. Raises ValueError if the stock model does not take a request."""
        want = observe_call(self.stock, inputs, seed=self.calls)
        if want.error and id(inputs) in self._untried:
            raise self.stock.input_error(inputs, want.error) from want.error
        self._untried.discard(id(inputs))
        self._own_error.note_call(inputs, self.calls, want)
        before = plugin.stats()["compiled_calls"]
        got = observe_call(self.compiled, inputs, seed=self.calls)
        self.compiled_calls += plugin.stats()["compiled_calls"] - before
        self.calls += 1
        self.failed_calls += want.error is not None
        self.gradients |= {name for name, one in want.gradients.items() if one is not None}
        self.writes_to_inputs |= Comparer(0, 0).difference("input", want.inputs, inputs) is not None
        self.seconds[self.stock] += want.seconds
        self.seconds[self.compiled] += got.seconds
        return self._difference(got, want)

    def _difference(self, got: Outcome, want: Outcome) -> str | None:
        differ, ours = self.comparer.difference, got.parts()
        if self.comparer.own_error:
            ours["output"] = in_order_of(want.output, got.output)
        parts = (differ(name, ours.get(name), theirs) for name, theirs in want.parts().items())
        return (
            differ("the error", *((one.error and cause_of(one.error)) or "none" for one in (got, want)))
            or _missing_gradient(got, want)
            or next(filter(None, parts), None)
            or differ("the first tensor to share memory with tensor", _alias_groups(got), _alias_groups(want))
            or (None if torch.equal(got.rng_state, want.rng_state) else "other random numbers were drawn")
        )


def _missing_gradient(got: Outcome, want: Outcome) -> str | None:
    for name in want.gradients:
        ours, theirs = ("None" if one.gradients.get(name) is None else "a tensor" for one in (got, want))
        if ours != theirs:
            return f"{name}.grad is {ours} with torchgraft, and {theirs} without"
    return None


def _alias_groups(outcome: Outcome) -> list[int]:
    """For each tensor among the inputs and outputs, the position of the first one with its memory."""
    storages = [
        leaf.untyped_storage().data_ptr()
        for leaf in tree_leaves((outcome.inputs, outcome.output))
        if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided and leaf.numel() > 0
    ]
    firsts: dict[int, int] = {}
    return [firsts.setdefault(storage, position) for position, storage in enumerate(storages)]
