"""Compares two results, within a tolerance for rounding."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum

import torch
from torch import Tensor

TOLERANCES = {  # (rtol, atol) for a whole model. Every other dtype must match exactly.
    torch.bfloat16: (2e-2, 1e-4),
    torch.float16: (2e-3, 1e-5),
    torch.float32: (1e-4, 1e-6),
    torch.float64: (1e-9, 1e-12),
}


@dataclass
class Comparer:
    """Compares what torchgraft and stock TorchScript gave. A tolerance of None is the dtype's default."""

    rtol: float | None = None
    atol: float | None = None
    own_error: Callable[[str, Tensor], tuple[Tensor, Tensor]] | None = None
    """Is asked about a tensor with values beyond the tolerance. See `OwnError`."""
    by_own_error: int = 0
    """How many tensors have passed only by that measure."""
    largest_error: float = 0.0
    """The largest finite difference between two floats so far."""

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a finite number and not negative, but it is {value}")

    def difference(self, name: str, got: object, want: object) -> str | None:
        """The first difference in words, or None."""
        if isinstance(got, Tensor) and isinstance(want, Tensor):
            return self._of_tensors(name, got, want)
        if isinstance(got, list | tuple) and isinstance(want, list | tuple):
            if len(got) != len(want):
                return _differs(f"the length of {name}", len(got), len(want))
            got, want = dict(enumerate(got)), dict(enumerate(want))
        if isinstance(got, dict) and isinstance(want, dict):
            if list(got) != list(want):
                return _differs(f"the list of keys of {name}", list(got), list(want))
            parts = (self.difference(f"{name}[{key!r}]", got[key], want[key]) for key in want)
            return next(filter(None, parts), None)
        if type(got) is not type(want):
            return _differs(f"the type of {name}", type(got).__name__, type(want).__name__)
        if _is_script_object(want):
            return self.difference(name, vars(got), vars(want))
        if isinstance(want, float):  # It may have been read from a float32 tensor.
            ours, theirs = torch.tensor([got, want], dtype=torch.float64)
            return self._of_values(name, ours, theirs, torch.float32)
        is_scalar = isinstance(want, int | complex | str | torch.device)
        return _differs(name, got, want) if is_scalar and repr(got) != repr(want) else None

    def _of_tensors(self, name: str, got: Tensor, want: Tensor) -> str | None:
        if got.is_nested and want.is_nested:
            return self.difference(name, got.unbind(), want.unbind())
        got_metadata, want_metadata = _metadata(got), _metadata(want)
        for aspect in want_metadata:
            if got_metadata[aspect] != want_metadata[aspect]:
                return _differs(f"the {aspect} of {name}", got_metadata[aspect], want_metadata[aspect])
        got, want = as_dense(got.detach()), as_dense(want.detach())
        return self._of_values(name, got, want, want.dtype)

    def _of_values(self, name: str, got: Tensor, want: Tensor, precision: torch.dtype) -> str | None:
        if torch.equal(got, want):
            return None
        is_wrong = got != want
        if want.is_floating_point():
            got, want = got.double(), want.double()
            error = (got - want).abs()
            self.largest_error = max(self.largest_error, error.nan_to_num(0, 0, 0).max().item())
            tolerance = self._tolerance(want, precision)
            is_wrong &= ~(error.isfinite() & (error <= tolerance)) & ~(got.isnan() & want.isnan())
            if self.own_error and is_wrong.any():
                best, allowed = self.own_error(name, want)
                is_wrong &= ~(error.isfinite() & ((got - best).abs() <= tolerance + allowed))
                self.by_own_error += not is_wrong.any()
        if not is_wrong.any():
            return None
        index = tuple(int(i) for i in torch.unravel_index(is_wrong.flatten().byte().argmax(), want.shape))
        first = _differs(f"{name}{list(index) or ''}", got[index].item(), want[index].item())
        return f"{first} ({is_wrong.sum():,} of {want.numel():,} values differ)"

    def _tolerance(self, want: Tensor, precision: torch.dtype) -> Tensor:
        """The allowed error of each value, which is relative to at least the tensor's typical magnitude.

        A sum that cancels to almost zero keeps the rounding error of its terms. The typical magnitude is the
        lower quartile, since a mask may have filled much of the tensor with -1e9.
        """
        rtol, atol = TOLERANCES.get(precision, (0, 0))
        sizes = want[want.isfinite() & (want != 0)].abs()
        typical = sizes.kthvalue(len(sizes) // 4 + 1).values.item() if len(sizes) else 0
        relative = (rtol if self.rtol is None else self.rtol) * want.abs().clamp(min=typical)
        return relative + (atol if self.atol is None else self.atol)


def named_tensors(name: str, value: object) -> Iterator[tuple[str, Tensor]]:
    """The tensors and floats in a value, under the names that a `Comparer` gives them."""
    if isinstance(value, Tensor) and not value.is_nested:
        yield name, value.detach()
    elif isinstance(value, float):
        yield name, torch.tensor(value, dtype=torch.float64)
    elif isinstance(value, list | tuple | dict) or _is_script_object(value):
        parts = dict(enumerate(value)) if isinstance(value, list | tuple) else value
        for key, part in (parts if isinstance(parts, dict) else vars(parts)).items():
            yield from named_tensors(f"{name}[{key!r}]", part)


def _is_script_object(value: object) -> bool:
    """Whether it is an instance of a Python class that TorchScript has compiled."""
    return not isinstance(value, Enum) and torch.jit._state._get_script_class(type(value)) is not None


def _differs(name: str, got: object, want: object) -> str:
    return f"{name} is {got!r} with torchgraft, and {want!r} without"


def _metadata(tensor: Tensor) -> dict[str, object]:
    has_strides = tensor.layout == torch.strided and tensor.numel() > 0
    return {
        "dtype": tensor.dtype,
        "layout": tensor.layout,
        "requires_grad": tensor.requires_grad,
        "shape": list(tensor.shape),
        "stride": [step if size > 1 else 0 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
        if has_strides
        else None,
    }


def as_dense(tensor: Tensor) -> Tensor:
    dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense
