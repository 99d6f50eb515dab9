"""Finding and rewriting in models. None of these functions changes its model."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar, cast

import torch

from torchgraft import _C
from torchgraft._matches import Match, Miss, Node
from torchgraft._patterns.rule import Rule
from torchgraft._patterns.tracing import to_pattern

Model = TypeVar("Model")


def find(model: object, pattern: object) -> list[Match]:
    """The matches of `pattern`, in graph order.

    Args:
        model: A ScriptModule, one of its methods, a ScriptFunction or a graph. Of a module, `forward` is
            searched, or every method if there is none.
        pattern: A function, a `Pattern` or a pattern object. A str is a regular expression for the end of
            a module's path, in whole components, and gives one match for each call of such a module.
            Text such as "relu(x)" that selects no module is read as a pattern.

    Raises:
        ValueError: The pattern is malformed, or asks for module paths that the model has lost.
    """
    if not isinstance(pattern, str):
        return _find_pattern(model, to_pattern(pattern)[0])
    if not looks_like_a_call(pattern):
        return find_modules(model, pattern)
    as_path = "it selects no module"
    try:
        # A group of a regular expression, as in "fc(1|7)", has no use without one of these signs.
        if (matches := find_modules(model, pattern)) or re.search(
            r"\([^()=,]*[|?\\][^()=,]*\)|\)[?*+]", pattern
        ):
            return matches
    except ValueError as error:
        as_path = str(error)
    try:
        handle, _ = to_pattern(pattern)
    except ValueError as error:
        raise ValueError(f"As a pattern: {error}\nAs a module path: {as_path}") from error
    return _find_pattern(model, handle)


def looks_like_a_call(text: str) -> bool:
    """Whether the text may be a pattern. It may be a regular expression with a group as well."""
    return re.search(r"[\w}!]\(", text) is not None


def find_modules(model: object, regex: str) -> list[Match]:
    """One match for each call of a module whose path ends so."""
    return [match for graph in _graphs(model) for match in graph.find_modules(regex)]


def _find_pattern(model: object, handle: _C.Pattern) -> list[Match]:
    return [match for graph in _graphs(model) for match in graph.find(handle)]


def find_node(model: object, predicate: Callable[[Node], object]) -> list[Node]:
    """The nodes for which `predicate` is true, in graph order. Constants and attribute reads are left out."""
    return [node for graph in _graphs(model) for node in graph.nodes() if predicate(node)]


def rewrite(model: Model, rules: Rule | Iterable[Rule]) -> Model:
    """A new ScriptModule, ScriptFunction or graph, rewritten until no rule applies.

    The result has its calls inlined, and saves, loads and runs without the plugin. A module's parameters are
    copied. A rule that reads types relies on those of a trace and of the parameters, without a guard.

    Raises:
        RuntimeError: The rules reach no fixed point. The message names those that keep applying.
    """
    rules = [rules] if isinstance(rules, Rule) else list(rules)
    for rule in rules:
        if not isinstance(rule, Rule):
            raise TypeError(f"expected a torchgraft.Rule, not {type(rule).__name__}")
    handles = [rule._handle for rule in rules]
    if isinstance(model, torch.jit.ScriptModule):
        return cast(Model, rewrite_module(model, rules)[0])
    if isinstance(model, torch.jit.ScriptFunction):
        return cast(Model, _C.rewritten_function(model, handles))
    if not isinstance(model, torch._C.Graph):
        raise _not_a_model(model)
    graph = _C.ModelGraph(model)
    graph.rewrite(handles)
    return cast(Model, graph.graph)


def rewrite_module(
    module: torch.jit.ScriptModule, rules: Iterable[Rule]
) -> tuple[torch.jit.ScriptModule, dict[str, int]]:
    """The rewritten copy, and how often each rule fired."""
    result, counts = _C.rewritten_module(module._c, [rule._handle for rule in rules])
    return torch.jit._recursive.wrap_cpp_module(result), counts


def why_not(model: object, rule: Rule) -> Miss | None:
    """The nearest miss of `rule`, and its cause. None if the rule applies, wherever its pattern matches."""
    misses = [graph.why_not(rule._handle) for graph in _graphs(model)]
    near = [miss for miss in misses if miss and miss[1]]
    miss = near[0] if near else None if None in misses or not misses else misses[0]
    return Miss(rule.name, *miss) if miss else None


def _graphs(model: object) -> list[_C.ModelGraph]:
    if isinstance(model, torch.jit.ScriptModule):
        methods = model._c._method_names()
        return [_C.ModelGraph(model._c, name) for name in (["forward"] if "forward" in methods else methods)]
    if isinstance(model, torch._C.ScriptMethod):
        return [_C.ModelGraph(model.owner, model.name)]
    if isinstance(model, torch.jit.ScriptFunction):
        return [_C.ModelGraph(model.graph)]
    if isinstance(model, torch._C.Graph):
        return [_C.ModelGraph(model)]
    raise _not_a_model(model)


def _not_a_model(model: object) -> TypeError:
    return TypeError(
        f"expected a ScriptModule, a ScriptFunction or a graph, not {type(model).__name__}: "
        "use torch.jit.script, torch.jit.trace or torch.jit.load first"
    )
