"""What a host does about gradients: whether they are on, and which it asks for after a call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

Backward = Literal["all", "inputs", "parameters"]

DIFFERENTIATES = ("aten::grad", "aten::backward")
KEPT_SEEDS = 64


@dataclass(frozen=True)
class Gradients:
    """The part that gradients have in the calls of a tool."""

    are_on: bool = False
    in_script: bool = False
    """Whether the script calls `torch.autograd.grad` or `backward` itself."""
    backward: Backward | None = None
    """The gradients that a backward after each call computes."""

    @property
    def are_computed(self) -> bool:
        """Whether anything differentiates."""
        return self.in_script or self.backward is not None

    @contextmanager
    def mode(self) -> Iterator[None]:
        """Sets PyTorch's gradient mode. Inference mode stays on only if gradients are off."""
        with (
            torch.inference_mode(torch.is_inference_mode_enabled() and not self.are_on),
            torch.set_grad_enabled(self.are_on),
        ):
            yield

    def __str__(self) -> str:
        if self.backward:
            targets = "inputs and parameters" if self.backward == "all" else self.backward
            return f"with a backward to the {targets}"
        if self.in_script:
            return "with the script's own backward"
        return "with gradients on" if self.are_on else "under no_grad"


def differentiates(graph: torch._C.Graph) -> bool:
    """Whether an inlined graph computes gradients."""
    return any(graph.findAllNodes(kind) for kind in DIFFERENTIATES)  # type: ignore[attr-defined]


def differentiable(values: object) -> list[Tensor]:
    """The tensors in `values` whose dtype can have a gradient."""
    tensors = (one for one in tree_leaves(values) if isinstance(one, Tensor))
    return [one for one in tensors if one.is_floating_point() or one.is_complex()]


def requiring_gradients(values: object) -> list[Tensor]:
    return [one for one in differentiable(values) if one.requires_grad]


class HostBackward:
    """Differentiates all the outputs of a call. Every instance gives them the same gradients."""

    def __init__(self) -> None:
        self._seed = lru_cache(maxsize=KEPT_SEEDS)(_seed)  # So that making them is not timed.

    def __call__(self, output: object, targets: Sequence[Tensor] | None) -> None:
        """Accumulates into the `.grad` of `targets`, or of all leaves."""
        outputs = requiring_gradients(output)
        if not outputs:
            raise ValueError("no output requires gradients, so there is nothing to differentiate")
        seeds = [self._seed(position, one.shape, one.dtype) for position, one in enumerate(outputs)]
        torch.autograd.backward(outputs, seeds, inputs=targets)


def _seed(position: int, shape: torch.Size, dtype: torch.dtype) -> Tensor:
    """The gradient of an output. With ones, that of a softmax or a normalization would vanish."""
    if not shape:
        return torch.ones((), dtype=dtype)
    generator = torch.Generator().manual_seed(position)
    return torch.randn(shape, dtype=torch.float32, generator=generator).to(dtype)
