"""Undoes the order that rounding has given to tied rows, as among a detector's boxes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MAX_TIED_ROWS = 2000


def in_order_of(want: Any, got: Any) -> Any:  # noqa: ANN401
    """`got`, with the rows of each of its tables moved to where `want` has them, if their scores tie.

    A table is a dict, tuple or list of tensors of one length. One of them holds descending scores.
    """
    if isinstance(got, dict) and isinstance(want, dict) and list(got) == list(want):
        return dict(zip(got, in_order_of([*want.values()], [*got.values()]), strict=True))
    if not (isinstance(got, list | tuple) and isinstance(want, list | tuple) and len(got) == len(want)):
        return got
    order = _order(want, got) if _are_tables(want, got) else None
    if order is None:
        return [in_order_of(theirs, ours) for theirs, ours in zip(want, got, strict=True)]
    return [_reordered(column, order) for column in got]


def _are_tables(want: Any, got: Any) -> bool:  # noqa: ANN401
    return (
        len(want) > 1
        and all(map(_is_column, (*want, *got)))
        and all(
            ours.shape == theirs.shape and len(ours) == len(want[0])
            for ours, theirs in zip(got, want, strict=True)
        )
    )


def _is_column(one: object) -> bool:
    if not isinstance(one, Tensor) or one.layout != torch.strided or one.is_nested or one.is_quantized:
        return False
    return one.is_cpu and not one.is_complex() and one.dim() > 0 and one.numel() > 0 and 0 not in one.stride()


def _order(want: Sequence[Tensor], got: Sequence[Tensor]) -> Tensor | None:
    """For each row of `want`, that of `got`. Scores tie if they are as close as the two sides' are."""
    position = next((position for position, column in enumerate(want) if _is_descending(column)), None)
    if position is None or torch.equal(got[position], want[position]):  # Nothing has rounded otherwise.
        return None
    scores = want[position].detach()
    is_apart = scores[:-1] - scores[1:] > 2 * (got[position].detach() - scores).abs().max()
    theirs, ours = (
        torch.cat([one.detach().reshape(len(one), -1).double() for one in side], 1) for side in (want, got)
    )
    order = torch.arange(len(scores))
    for tied in order.clone().tensor_split(is_apart.nonzero().flatten() + 1):
        if 1 < len(tied) <= MAX_TIED_ROWS:
            nearest = torch.cdist(theirs[tied], ours[tied], p=1).argmin(1)
            if len(nearest.unique()) == len(tied):
                order[tied] = tied[nearest]
    return order


def _is_descending(column: Tensor) -> bool:
    return column.dim() == 1 and column.is_floating_point() and bool((column[:-1] >= column[1:]).all())


def _reordered(column: Tensor, order: Tensor) -> Tensor:
    result = column.new_empty_strided(column.shape, column.stride()).copy_(column.detach()[order])
    return result.requires_grad_(column.requires_grad)
