"""Stock TorchScript's own rounding error, as the measure for values that are not within the tolerance."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from torchgraft._tools.compare import as_dense, named_tensors
from torchgraft._tools.outcome import Outcome
from torchgraft._tools.ties import in_order_of
from torchgraft._tools.witnesses import Witness, in_float64, jittered
from torchgraft._tools.workload import Workload

FACTOR = 4
"""How many times stock's largest error is allowed."""
JITTERED_COPIES = 2
MAX_ROUNDING = 0.01
"""A copy that is off by more than this share of a tensor's largest value has taken another path."""
MIN_POOL = 64


class OwnError:
    """Repeats the calls of a stock model on its witnesses, once a value is in doubt."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._witnesses: list[Witness] = []
        self._pending: list[tuple[Sequence[Any], int, Tensor]] = []
        self._output: object = None
        self._steps: dict[str, float] = {}
        self._values: list[dict[str, Tensor]] = []

    def note_call(self, inputs: Sequence[Any], seed: int, stock: Outcome) -> None:
        self._pending.append((inputs, seed, stock.rng_state))
        self._output = stock.output

    def __call__(self, name: str, want: Tensor) -> tuple[Tensor, Tensor]:
        """For a tensor of the latest call: the best values known, and how far from each an answer may be."""
        self._catch_up()
        exact, *others = (_like(want, values.get(name)) for values in self._values)
        centre = exact if exact is not None and (_is_near(exact, want) or _is_noise(want, exact)) else want
        near = [one for one in others if one is not None and _is_near(one, want)]
        errors = [(one - centre).abs() for one in (want, *near)]
        pooled = _pooled(torch.stack(errors).nan_to_num(0, 0, 0).amax(0), centre)
        return centre, FACTOR * pooled.clamp(min=self._steps.get(name, 0) * _largest(want))

    def _catch_up(self) -> None:
        """The witnesses get every call, since the model may have state."""
        if not self._witnesses:
            self._witnesses = [in_float64(self._workload)]
            self._witnesses += [jittered(self._workload, seed) for seed in range(JITTERED_COPIES)]
        while self._pending:
            inputs, seed, rng_state = self._pending.pop(0)
            outcomes = [one.call(inputs, seed) for one in self._witnesses]
            self._values = [self._values_of(one, rng_state) for one in outcomes]
            if self._witnesses[0].quantizes:
                self._note_steps(*self._values[-2:])

    def _note_steps(self, first: dict[str, Tensor], second: dict[str, Tensor]) -> None:
        """Rounding moves a quantized value by a whole step, but only now and then. So all calls count."""
        for name in filter(lambda name: name.startswith("output"), first):
            one = as_dense(first[name]).double()
            other = _like(one, second.get(name))
            if other is not None and one.nan_to_num(0, 0, 0).any() and _is_near(other, one):
                self._steps[name] = max(self._steps.get(name, 0), _largest(other - one) / _largest(one))

    def _values_of(self, outcome: Outcome, rng_state: Tensor) -> dict[str, Tensor]:
        if outcome.error or not torch.equal(outcome.rng_state, rng_state):
            return {}
        outcome.output = in_order_of(self._output, outcome.output)
        return dict(pair for name, part in outcome.parts().items() for pair in named_tensors(name, part))


def _like(want: Tensor, witness: Tensor | None) -> Tensor | None:
    """In float64, as `want` is. None unless the two are finite in the same places."""
    values = None if witness is None else as_dense(witness).double()
    return values if values is not None and torch.equal(values.isfinite(), want.isfinite()) else None


def _largest(tensor: Tensor) -> float:
    return tensor.nan_to_num(0, 0, 0).abs().max().item()


def _is_near(witness: Tensor, want: Tensor) -> bool:
    return _largest(witness - want) <= MAX_ROUNDING * _largest(want)


def _is_noise(want: Tensor, exact: Tensor) -> bool:
    """Whether it would be zero without rounding, as the gradient of a bias before a normalization is."""
    return _largest(exact) < 1e-6 * _largest(want)


def _pooled(errors: Tensor, values: Tensor) -> Tensor:
    """For each value, the largest error among those like it.

    One error alone may be small by luck. The largest of all would let a detector's pixels excuse its scores.
    """
    pooled = _by_size(errors, values)
    lines = [errors.amax(dim, keepdim=True) for dim, size in enumerate(errors.shape) if size > 1]
    # A value that has cancelled to nearly zero is like the others of its row and of its column.
    return pooled.maximum(reduce(torch.minimum, lines)) if len(lines) > 1 else pooled


def _by_size(errors: Tensor, values: Tensor) -> Tensor:
    """The largest error among the values that are no larger, and among the smallest quarter."""
    order = values.abs().flatten().argsort()
    running = errors.flatten()[order].cummax(0).values
    least = running[min(max(len(order) // 4, MIN_POOL), len(order) - 1)]
    return torch.empty_like(running).scatter_(0, order, running.clamp(min=least)).view(errors.shape)
