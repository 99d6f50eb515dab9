"""Decides whether a difference in values is one that rounding could have made."""

import math

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

ULPS = 4
SPREADS = 4
"""A result may lie outside the range of the witnesses by this many times its width."""
# These give the same bits however they are computed. So do views.
EXACT = set(
    """
    _to_copy abs all any bernoulli cat ceil clone constant_pad_nd copy embedding empty_like eq fill floor
    frac full full_like gather ge gt index index_select le lt masked_fill ne neg new_full new_ones new_zeros
    ones ones_like rand reflection_pad1d repeat replication_pad1d round scalar_tensor sign stack tril triu
    trunc _unsafe_view unsqueeze upsample_nearest1d upsample_nearest2d where zero zeros zeros_like
    """.split()
)
# These are exact too, except that ATen's vector and scalar loops choose differently between 0 and -0.
CHOOSING = set(
    """
    adaptive_max_pool2d amax amin clamp clamp_max clamp_min hardtanh max maximum max_pool2d_with_indices
    max_pool3d_with_indices min minimum relu
    """.split()
)
# The sign of a zero from these depends on the kernel that ATen picks, or on the order of a sum. So
# does that from a multiply-add, such as `sub` with an `alpha`.
UNSIGNED_ZEROS = set(
    """
    _adaptive_avg_pool2d addmm addmv avg_pool2d baddbmm bmm convolution dot mean mm mv native_batch_norm
    native_group_norm native_layer_norm softshrink sum _scaled_dot_product_flash_attention_for_cpu
    _adaptive_avg_pool3d avg_pool3d _convolution _embedding_bag _embedding_bag_forward_only
    upsample_bilinear2d upsample_linear1d
    """.split()
)
SUMS_OF_PRODUCTS = {"addmm", "addmv", "baddbmm", "bmm", "convolution", "_convolution", "dot", "mm", "mv"}
# Inside these, terms as large as the first operand cancel.
CANCELLING = {"gelu", "binary_cross_entropy_with_logits"}


def is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()


def repeats_of(value):
    """How often an expanded tensor holds each of its elements."""
    return math.prod(size for size, stride in zip(value.shape, value.stride(), strict=True) if stride == 0)


def sums_of_magnitudes(func, args, kwargs):
    return func(*(one.abs().nan_to_num(0, 0) if is_float(one) else one for one in args), **kwargs)


class Jitter(TorchDispatchMode):
    """Moves the operands and results of each inexact operator by a few units in the last place.

    Some seeds compute each operator in float64 instead, with no noise.
    """

    def __init__(self, seed):
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)
        self.overflows = seed % 5 == 4
        self.relays_out, self.widens, self.cancels = seed % 2 == 0, seed % 8 == 5, seed % 4 == 3
        self.zero = [None, 0.0, -0.0][seed % 3]

    def noise(self, like):
        return torch.randint(-ULPS, ULPS + 1, like.shape, generator=self.generator, dtype=like.dtype)

    def moved(self, value, scale=None):
        if not is_float(value) or self.widens:
            return value
        limits = torch.finfo(value.dtype)
        scale = (value if scale is None else scale).abs().nan_to_num(0, 0)
        step = scale.clamp_min(limits.tiny) * limits.eps
        value = torch.where(scale.bool(), value + step * self.noise(value), value)
        # Near the end of the range, the order of two steps decides whether one overflows.
        return value * 64 / 64 if self.overflows else value

    def error_scale(self, name, operand, result):
        """What an operator's own error is relative to."""
        if name in CANCELLING and operand.shape == result.shape:
            return operand
        if name in ("_log_softmax", "logsumexp"):  # The logarithm is that of a sum which holds 1.
            return result.abs() + 1
        terms = operand.numel() / max(result.numel(), 1) if torch.is_tensor(operand) else 1
        return result * max(1, terms**0.5 / ULPS)

    def rerun(self, func, args, kwargs, result):
        """On moved operands. Another layout leads ATen to another of its kernels."""
        if torch.is_tensor(args[0]):
            args = [args[0].to(result.dtype), *args[1:]]
        args = [one.contiguous() if self.relays_out and is_float(one) else one for one in args]
        args = [one.double() if self.widens and is_float(one) else self.moved(one) for one in args]
        again = func(*args, **kwargs)
        again = (again[0] if isinstance(again, tuple) else again).to(result.dtype)
        # What the noise moves by more than its size could have come out as zero.
        return torch.where((again - result).abs() > result.abs(), 0, again) if self.cancels else again

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        writes, name = name.endswith("_"), name.removesuffix("_")
        if func.is_view or name in EXACT:
            return func(*args, **kwargs)
        operands = [one.clone() if writes and torch.is_tensor(one) else one for one in args]
        result = func(*args, **kwargs)
        first = result[0] if isinstance(result, tuple) else result
        if not is_float(first):
            return result
        if name not in CHOOSING:
            again = self.rerun(func, operands, kwargs, first)
            first.copy_(self.moved(again, self.error_scale(name, args[0], again)))
        if name in SUMS_OF_PRODUCTS and self.overflows:  # Two subtotals may be infinities of opposite signs.
            first.masked_fill_(sums_of_magnitudes(func, args, kwargs).isinf(), torch.nan)
        if name in SUMS_OF_PRODUCTS and (repeats := sorted(map(repeats_of, filter(is_float, args)))[-2]) > 1:
            # Both factors repeat. Equal terms round alike, so that each may add half a ULP to the error.
            share = repeats / 2 / (2 * ULPS * SPREADS)
            first.copy_(self.moved(first, sums_of_magnitudes(func, args, kwargs) * share))
        if name in CHOOSING | UNSIGNED_ZEROS or {"alpha", "value"} & set(kwargs):
            first.copy_(
                torch.where(first == 0, first * self.noise(first) if self.zero is None else self.zero, first)
            )
        return result


@np.errstate(all="ignore")
def same_elements(got, want):
    """Within the tolerance of a single operation, and alike in NaN and the sign of zero."""
    if got.dtype.kind != "f":
        return got == want
    limits = np.finfo(got.dtype)
    close = np.isclose(got, want, ULPS * limits.eps, ULPS * limits.eps * limits.tiny, equal_nan=True)
    return close & ((want != 0) | (np.signbit(got) == np.signbit(want)))


@np.errstate(all="ignore")
def unexplained(got, want, witnesses):
    """The elements of `got` that differ from `want` by more than other correct evaluations suggest."""
    others = np.stack([want, *(one.astype(want.dtype) for one in witnesses)])
    values = others.astype(float)
    finite = np.isfinite(values)
    low, high = values.min(0, where=finite, initial=np.inf), values.max(0, where=finite, initial=-np.inf)
    floor = np.finfo(want.dtype).tiny if want.dtype.kind == "f" else 0
    reach = SPREADS * (high - low + floor)
    is_near = (high > low) & (got >= low - reach) & (got <= high + reach)
    # Where evaluations disagree on an overflow or a NaN, any result is as good as theirs.
    is_unsettled = ~finite.all(0) & ~np.isclose(values, values[0], 0, 0, equal_nan=True).all(0)
    return ~(same_elements(got, others).any(0) | is_near | is_unsettled)
