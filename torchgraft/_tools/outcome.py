"""Makes one call of a model, and keeps all of its effects."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchgraft._core import plugin
from torchgraft._tools.model_copy import ModelCopy, copy_inputs


@dataclass
class Outcome:
    """The effects of one call. The next call may change `state`."""

    inputs: tuple[Any, ...]
    output: object
    gradients: dict[str, torch.Tensor | None]
    state: dict[str, object]
    error: Exception | None
    rng_state: torch.Tensor
    seconds: float

    def parts(self) -> dict[str, object]:
        """Its values, under the names that a message gives them."""
        return {
            "output": self.output,
            **{f"{name}.grad": one for name, one in self.gradients.items()},
            "after the call, input": self.inputs,
            "after the call, attribute": self.state,
        }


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
        return Outcome(arguments, output, gradients, model.state(), error, torch.get_rng_state(), seconds)
