"""Formats methods, inputs and errors for messages."""

import re

import torch


def schema_of(module: torch.jit.ScriptModule, method: str) -> torch.FunctionSchema:
    """Raises ValueError, which lists the methods, if the module has none of this name."""
    methods = module._c._method_names()
    if method not in methods:
        raise ValueError(f"the model has no method '{method}'. It has: {', '.join(methods) or 'none'}")
    schema: torch.FunctionSchema = module._c._get_method(method).schema
    return schema


def signature(schema: torch.FunctionSchema) -> str:
    """As in "forward(x: Tensor, scale: float = 1.0)"."""
    parameters = [
        f"{one.name}: {one.type.annotation_str}"
        + (f" = {one.default_value!r}" if one.has_default_value() else "")
        for one in schema.arguments[1:]
    ]
    return f"{schema.name}({', '.join(parameters)})"


def describe(value: object) -> str:
    """An input, with tensors as the command line spells them."""
    if isinstance(value, torch.Tensor):
        sizes = "nested" if value.is_nested else "x".join(map(str, value.shape)) or "()"
        return f"{sizes}:{str(value.dtype).removeprefix('torch.')}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {describe(item)}" for key, item in value.items()) + "}"
    return repr(value)


def cause_of(error: BaseException) -> str:
    """The message, without TorchScript's tracebacks and declarations."""
    message = re.split(r"(?m)^[\w.]*(?:Error|Exception): ", str(error))[-1]
    return message.partition("Declaration:")[0].strip().partition("\n")[0]
