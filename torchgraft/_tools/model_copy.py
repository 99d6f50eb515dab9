"""Private copies of a model, each with or without the plugin."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias

import torch
from torch.jit._fuser import optimized_execution
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map_only

from torchgraft import _C
from torchgraft._core import plugin
from torchgraft._core.jit import reloaded
from torchgraft._tools.attributes import Attributes
from torchgraft._tools.gradients import Gradients, HostBackward, requiring_gradients
from torchgraft._tools.messages import cause_of, describe, schema_of, signature

Model: TypeAlias = "torch.jit.ScriptModule | torch.jit.ScriptFunction[Any, Any]"


class ModelCopy:
    """A freshly loaded model with an executor of its own, so that no earlier call affects how it runs."""

    def __init__(
        self, model: Model, method: str, gradients: Gradients, *, has_plugin: bool, is_optimized: bool = True
    ) -> None:
        if not isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            raise TypeError(
                f"expected a ScriptModule or a ScriptFunction, not {type(model).__name__}: "
                "use torch.jit.script, torch.jit.trace or torch.jit.load first"
            )
        with gradients.mode():
            self.module, self.shares_constants = _separate(model)
        self.schema = schema_of(self.module, method)
        self.call: Callable[..., Any] = self.module if method == "forward" else getattr(self.module, method)
        self.gradients = gradients
        self.parameters = dict(self.module.named_parameters())
        self._has_plugin, self.is_optimized = has_plugin, is_optimized
        self.state = Attributes(self.module).read
        self._backward = HostBackward()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Sets the modes that this copy runs in. If the plugin was on already, it keeps its options."""
        restore = _C.save_options()
        if not self._has_plugin:
            plugin.disable()
        elif not plugin.is_enabled():
            plugin.enable()
        try:
            with self.gradients.mode(), nullcontext() if self.is_optimized else optimized_execution(False):
                yield
        finally:
            restore()

    def run(self, arguments: Sequence[Any]) -> object:
        """One call, and the host's backward if there is one."""
        if self.gradients.backward is None:
            return self.call(*arguments)
        targets = {"all": None, "inputs": arguments, "parameters": self.parameters}[self.gradients.backward]
        leaves = None if targets is None else requiring_gradients(targets)
        output = self.call(*arguments)
        self._backward(output, leaves)
        return output

    def zero_grad(self, arguments: Sequence[Any]) -> dict[str, torch.Tensor]:
        """Clears the gradients of the parameters and the arguments, and returns those tensors by name."""
        if not self.gradients.are_computed:
            return {}
        leaves: dict[str, torch.Tensor] = {f"self.{name}": one for name, one in self.parameters.items()}
        for parameter, argument in zip(self.schema.arguments[1:], arguments, strict=False):
            for path, leaf in tree_flatten_with_path(argument)[0]:
                if isinstance(leaf, torch.Tensor):
                    leaves[parameter.name + keystr(path)] = leaf
        for leaf in leaves.values():
            leaf.grad = None
        return leaves

    def input_error(self, inputs: Sequence[object], error: Exception) -> ValueError:
        """The error for inputs that the model does not take."""
        mode = f", {self.gradients}" if self.gradients.are_on else ""
        return ValueError(
            f"the model fails on these inputs{mode}: {cause_of(error)}\n"
            f"  it takes   {signature(self.schema)}\n"
            f"  it was given ({', '.join(map(describe, inputs))})"
        )


def _separate(model: Model) -> tuple[torch.jit.ScriptModule, bool]:
    """A copy, and whether it shares the constants of its graphs with the model."""
    try:
        return reloaded(model), False
    except RuntimeError:  # PyTorch cannot load the weights that optimize_for_inference has converted.
        if not isinstance(model, torch.jit.ScriptModule):
            raise
        return torch.jit._recursive.wrap_cpp_module(_C.rewritten_module(model._c, [])[0]), True


def copy_inputs(inputs: Sequence[Any]) -> tuple[Any, ...]:
    """A deep copy, which a model may write to. Strides and aliasing are kept."""

    def as_leaf(tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.is_leaf else tensor.detach().requires_grad_()

    leaves: tuple[Any, ...] = tree_map_only(torch.Tensor, as_leaf, tuple(inputs))
    return copy.deepcopy(leaves)
