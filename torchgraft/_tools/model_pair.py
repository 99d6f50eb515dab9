"""Calls a model with the plugin and without it, and compares the effects of each call."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from torchgraft._core import plugin
from torchgraft._tools.compare import Comparer
from torchgraft._tools.messages import cause_of
from torchgraft._tools.model_copy import ModelCopy, copy_inputs
from torchgraft._tools.workload import Workload


@dataclass
class Outcome:
    """The effects of one call, apart from changes to the model's attributes."""

    inputs: tuple[Any, ...]
    output: object
    gradients: dict[str, torch.Tensor | None]
    error: Exception | None
    rng_state: torch.Tensor
    seconds: float


def observe_call(model: ModelCopy, inputs: Sequence[Any], seed: int) -> Outcome:
    """Calls the model on a copy of the inputs, and leaves the caller's random numbers alone."""
    with torch.random.fork_rng(devices=[]), model.scope():
        arguments, output, error = copy_inputs(inputs), None, None
        leaves = model.zero_grad(arguments)
        torch.default_generator.manual_seed(seed)
        start = time.perf_counter()
        try:
            output = model.run(arguments)
            if plugin.is_enabled():
                plugin.wait()  # So that the next call runs compiled, even with background compilation.
        except Exception as raised:
            error = raised
        seconds = time.perf_counter() - start
        gradients = {name: leaf.grad for name, leaf in leaves.items() if leaf.is_leaf}
        return Outcome(arguments, output, gradients, error, torch.get_rng_state(), seconds)


class ModelPair:
    """Both copies get the same calls in the same order, so a model with state stays comparable."""

    def __init__(self, workload: Workload, comparer: Comparer) -> None:
        self.stock = workload.reference()
        self.compiled = workload.copy(has_plugin=True)
        self.comparer = comparer
        self.calls = 0
        self.compiled_calls = 0
        self.failed_calls = 0
        self.gradients: set[str] = set()
        self.writes_to_inputs = False
        self.seconds = {self.stock: 0.0, self.compiled: 0.0}

    def call(self, inputs: Sequence[Any]) -> str | None:
        """The first difference, or None. Raises ValueError if the stock model fails on its first call."""
        want = observe_call(self.stock, inputs, seed=self.calls)
        if want.error and self.calls == 0:
            raise self.stock.input_error(inputs, want.error) from want.error
        before = plugin.stats()["compiled_calls"]
        got = observe_call(self.compiled, inputs, seed=self.calls)
        self.compiled_calls += plugin.stats()["compiled_calls"] - before
        self.calls += 1
        self.failed_calls += want.error is not None
        self.gradients |= {name for name, one in want.gradients.items() if one is not None}
        self.writes_to_inputs |= Comparer(0, 0).difference("input", want.inputs, inputs) is not None
        self.seconds[self.stock] += want.seconds
        self.seconds[self.compiled] += got.seconds
        differ = self.comparer.difference
        return (
            differ("the error", *((one.error and cause_of(one.error)) or "none" for one in (got, want)))
            or differ("output", got.output, want.output)
            or self._difference_of_gradients(got, want)
            or differ("after the call, input", got.inputs, want.inputs)
            or differ("after the call, attribute", self.compiled.state(), self.stock.state())
            or differ("the first tensor to share memory with tensor", _alias_groups(got), _alias_groups(want))
            or (None if torch.equal(got.rng_state, want.rng_state) else "other random numbers were drawn")
        )

    def _difference_of_gradients(self, got: Outcome, want: Outcome) -> str | None:
        for name, theirs in want.gradients.items():
            ours = got.gradients.get(name)
            if (ours is None) != (theirs is None):
                kinds = ["None" if one is None else "a tensor" for one in (ours, theirs)]
                return f"{name}.grad is {kinds[0]} with torchgraft, and {kinds[1]} without"
            if difference := self.comparer.difference(f"{name}.grad", ours, theirs):
                return difference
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
