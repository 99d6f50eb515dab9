"""Reads a module's state, whatever classes it holds."""

from contextlib import suppress
from typing import Any

import torch


class Attributes:
    """The parameters, the buffers, and every other attribute that the code of a module names.

    PyTorch's own list converts all values at once, and so fails if one is of a class that Python has not
    imported, as the box coder of a loaded detector is.
    """

    def __init__(self, module: torch.jit.ScriptModule) -> None:
        owners: dict[str, Any] = {path: one._c for path, one in module.named_modules()}
        names = {name for owner in owners.values() for name in _names_in(owner)}
        names |= {path.rpartition(".")[2] for path in module.state_dict()}
        self._places = {
            f"{path}.{name}".lstrip("."): (owner, name)
            for path, owner in owners.items()
            for name in sorted(names)
            if owner.hasattr(name)
        }

    def read(self) -> dict[str, object]:
        """The values by their paths, without those that Python cannot represent."""
        values = {}
        for path, (owner, name) in self._places.items():
            with suppress(RuntimeError):
                values[path] = owner.getattr(name)
        return values


def _names_in(owner: Any) -> set[str]:  # noqa: ANN401
    functions = [
        *map(owner._get_method, owner._method_names()),
        *owner._get_forward_pre_hooks(),
        *owner._get_forward_hooks(),
    ]
    kinds = "prim::GetAttr", "prim::SetAttr"
    return {node.s("name") for one in functions for kind in kinds for node in one.graph.findAllNodes(kind)}
