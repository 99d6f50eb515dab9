"""A call of each operator in torchgraft's registry, written from its schema.

An operator whose operands must agree in some way would seldom get a valid call from this. It needs a template
in expressions.py, and a test sees to it that none is without either.
"""

import re

import torch

from torchgraft import _C

SCHEMAS = [
    (torch._C.parse_schema(text), is_pointwise)
    for text, is_pointwise in _C.operators()
    if text.startswith("aten::")
    and not re.search("quantize|autocast", text)  # These have tests of their own.
]
BY_TYPE = {"Tensor": "{y()}", "number": "{number()}", "float": "{real()}", "bool": "{flag()}"}
BY_NAME = {
    "dim: int": "{dim()}",
    "dim0: int": "{dim()}",
    "dim1: int": "{dim()}",
    "dim: List[int]": "{dims()}",
    "mask: Tensor": "{y()} > 0",
    "condition: Tensor": "{y()} > 0",
}


def operand(argument):
    """None if it cannot be made up."""
    is_optional = isinstance(argument.type, torch.OptionalType)
    kind = str(argument.type.getElementType() if is_optional else argument.type)
    text = BY_NAME.get(f"{argument.name}: {kind}", BY_TYPE.get(kind))
    return f"{{maybe({text[1:-1]})}}" if is_optional and text and text.endswith("}") else text


def template(schema):
    """None unless it is public, takes a tensor, and has a default for each operand that is not made up."""
    name, operands = schema.name.removeprefix("aten::"), []
    for argument in schema.arguments:
        text = operand(argument)
        if text is None and not argument.has_default_value():
            return None
        if text is None:
            break
        operands.append(f"{argument.name}={text}" if argument.kwarg_only else text)
    if name.startswith("_") or "{y()}" not in operands:
        return None
    operands[operands.index("{y()}")] = "{x}"
    return f"torch.ops.aten.{name}({', '.join(operands)}){'[0]' if len(schema.returns) > 1 else ''}"


def templates(pointwise):
    """Of other operators, only those with one tensor: several would have to agree in size."""
    found = (template(schema) for schema, is_pointwise in SCHEMAS if is_pointwise == pointwise)
    return sorted({one for one in found if one and (pointwise or "y()" not in one)})
