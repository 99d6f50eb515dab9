"""Puts the arguments of a call in the order of the method's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch

from torchgraft._tools.messages import signature

Arguments: TypeAlias = tuple[Any, ...] | Mapping[str, Any]
"""Those of one call, by position or by name."""


def by_position(
    schema: torch.FunctionSchema, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Any, ...]:
    """Raises ValueError if a name is unknown or given twice, or if a parameter has no value."""
    if not kwargs:
        return (*args,)
    names = [one.name for one in schema.arguments[1:]]
    rest = schema.arguments[1 + len(args) :]
    faults = [
        *(f"there is no parameter '{name}'" for name in kwargs if name not in names),
        *(f"'{name}' is given twice" for name in names[: len(args)] if name in kwargs),
        *(
            f"'{one.name}' is not given"
            for one in rest
            if one.name not in kwargs and not one.has_default_value()
        ),
    ]
    if faults:
        raise ValueError(f"{faults[0]}: the model takes {signature(schema)}")
    return (*args, *(kwargs.get(one.name, one.default_value) for one in rest))


def of_one_call(schema: torch.FunctionSchema, arguments: Arguments) -> tuple[Any, ...]:
    if isinstance(arguments, Mapping):
        return by_position(schema, (), arguments)
    if not isinstance(arguments, tuple):
        raise TypeError(
            "each of more_inputs must be a tuple of arguments or a dict of keyword arguments, "
            f"not {type(arguments).__name__}"
        )
    return by_position(schema, arguments, {})
