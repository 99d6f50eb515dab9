"""Copies of a model that round otherwise than stock TorchScript does, without the plugin."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from torchgraft._tools.model_copy import ModelCopy, copy_inputs
from torchgraft._tools.outcome import Outcome, observe_call
from torchgraft._tools.workload import Workload

NARROW_FLOATS, FLOAT64 = (5, 6, 15), 7
"""The numbers that stand for dtypes in a graph."""


class Witness:
    """A copy in which `convert` has been applied to every weight, and is applied to every input."""

    def __init__(self, workload: Workload, convert: Callable[[Tensor], Tensor], *, is_float64: bool) -> None:
        self.model = ModelCopy(
            workload.model, workload.method, workload.gradients, has_plugin=False, is_optimized=False
        )
        self._convert, self._is_float64 = convert, is_float64
        graph = self.model.module._c._get_method(workload.method).graph
        torch._C._jit_pass_inline(graph)
        self.quantizes = any("quantize" in node.kind() for node in _all_nodes(graph))
        constants = [node.output() for node in graph.findAllNodes("prim::Constant")]
        tensors = [one for one in constants if "Tensor" in one.type().annotation_str]
        tensors = [] if self.model.shares_constants else tensors
        self._apply([self.model.state(), [one.toIValue() for one in tensors]])
        for constant in tensors:
            if isinstance(constant.type(), torch.TensorType):
                constant.setType(torch.TensorType.get())
        if is_float64:
            _widen_dtypes(graph)

    def call(self, inputs: Sequence[Any], seed: int) -> Outcome:
        with self.model.gradients.mode():
            inputs = copy_inputs(inputs)
            self._apply(inputs)
        with _default_dtype(torch.float64 if self._is_float64 else torch.get_default_dtype()):
            return observe_call(self.model, inputs, seed)

    def _apply(self, values: object) -> None:
        tensors = {id(one): one for one in tree_leaves(values) if isinstance(one, Tensor)}
        for tensor in tensors.values():
            if tensor.is_floating_point() and tensor.layout == torch.strided and not tensor.is_nested:
                tensor.data = self._convert(tensor.detach())


def in_float64(workload: Workload) -> Witness:
    """It computes the same function almost exactly. Its calls fail if an operator has no float64."""
    return Witness(workload, Tensor.double, is_float64=True)


def jittered(workload: Workload, seed: int) -> Witness:
    """Its weights and inputs are off by at most their last bit, so that every sum rounds anew."""
    generator = torch.Generator().manual_seed(seed)

    def jitter(tensor: Tensor) -> Tensor:
        direction = torch.randint(-1, 2, tensor.shape, generator=generator, dtype=torch.int8).to(
            tensor.device
        )
        # Round numbers, such as the ones of a mask, may be compared or subtracted exactly.
        stays = (direction == 0) | (tensor.bfloat16() == tensor) | (tensor.round() == tensor)
        return tensor.where(stays, tensor.nextafter((direction * torch.inf).to(tensor.dtype)))

    return Witness(workload, jitter, is_float64=False)


def _all_nodes(block: Any) -> Iterator[Any]:  # noqa: ANN401
    for node in list(block.nodes()):
        yield node
        for inner in node.blocks():
            yield from _all_nodes(inner)


def _widen_dtypes(graph: Any) -> None:  # noqa: ANN401
    for node in _all_nodes(graph):
        if not node.kind().startswith("aten::") or "dtype" not in node.schema():
            continue
        for position, argument in enumerate(torch._C.parse_schema(node.schema()).arguments):
            if argument.name == "dtype" and node.inputsAt(position).toIValue() in NARROW_FLOATS:
                with graph.insert_point_guard(node):
                    node.replaceInput(position, graph.insertConstant(FLOAT64))


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
