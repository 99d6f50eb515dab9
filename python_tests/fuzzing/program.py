"""A generated program, and the arguments of its calls."""

import random
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Optional

import torch


@torch.jit.script
class Box:
    """State, as a module keeps it."""

    def __init__(self, tensor: torch.Tensor):
        self.tensor = tensor


SCOPE = {
    "torch": torch,
    "F": torch.nn.functional,
    "inf": torch.inf,
    "Box": Box,
    "ValueError": ValueError,
    "Optional": Optional,
}
ERRORS = (RuntimeError, IndexError, ValueError, TypeError, AssertionError, ZeroDivisionError, torch.jit.Error)
LAYOUTS = ["dense"] * 6 + ["permuted", "permuted", "channels_last", "gaps", "offset", "expanded", "windows"]
INF, NAN = float("inf"), float("nan")
SPECIAL_FLOATS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    INF,
    -INF,
    NAN,
    1e-40,
    1e-20,
    1e15,
    -1e9,
    88.5,
    -104.0,
    20.5,
]


@lru_cache(maxsize=64)
def filled(shape, dtype, values, seed):
    generator = torch.Generator().manual_seed(seed)
    if isinstance(values, int):
        return torch.randint(values, shape, generator=generator, dtype=dtype)
    usual = torch.randn(shape, generator=generator)
    if dtype == torch.bool:
        return usual > 0
    if dtype.is_floating_point:
        # The factor fills the low bits of a float64, and leaves a float32 as it is.
        usual, special = usual.to(dtype) * (1 + 1e-9 / 3), SPECIAL_FLOATS
    else:
        limits = torch.iinfo(dtype)
        usual, special = (usual * 6).to(dtype), [0, 1, -1, limits.max, limits.min + 1, 2**24 + 1]
    if values == "normal":
        return usual
    picks = torch.randint(4 * len(special), shape, generator=generator)
    return torch.where(picks < len(special), torch.tensor(special, dtype=dtype)[picks % len(special)], usual)


@dataclass(frozen=True)
class Input:
    name: str
    dtype: torch.dtype
    shapes: tuple[tuple[int, ...], ...]
    """One for each variant of the call."""
    layout: str = "dense"
    values: str | int = "normal"
    """Or "special", or the bound of indices."""
    frozen: bool = False
    """A constant of the graph."""
    alias: str | None = None
    """If set, the input is this expression of earlier ones."""

    def make(self, variant, seed):
        shape, rng = self.shapes[variant], random.Random(f"{seed} {self.name}")
        if self.layout == "windows":  # They overlap, and all strides tie.
            memory = filled((sum(shape) + 1,), self.dtype, self.values, rng.getrandbits(32))
            return memory.clone().as_strided(shape, [1] * len(shape))
        order = rng.sample(range(len(shape)), len(shape)) if self.layout == "permuted" else range(len(shape))
        if self.layout == "channels_last":
            order = [*order[:1], *order[2:], *order[1:2]]
        stored, cut = [shape[dim] for dim in order], [slice(None)] * len(shape)
        if shape and self.layout in ("gaps", "offset", "expanded"):
            dim = rng.randrange(len(shape))
            stored[dim], cut[dim] = {
                "gaps": (2 * shape[dim], slice(None, None, 2)),
                "offset": (shape[dim] + 3, slice(3, None)),
                "expanded": (1, slice(None)),
            }[self.layout]
        memory = filled(tuple(stored), self.dtype, self.values, rng.getrandbits(32)).clone()
        if self.layout == "dense":
            return memory
        return memory[tuple(cut)].permute([list(order).index(dim) for dim in range(len(shape))]).expand(shape)


@dataclass(frozen=True)
class Program:
    seed: int
    inputs: tuple[Input, ...]
    numbers: tuple[tuple[int, float, bool], ...]
    """The arguments k, s and flag of each variant."""
    statements: tuple[str, ...]
    outputs: tuple[str, ...]
    mode: str = "script"
    """Or "trace". Or "gradients", in which the first input requires them. Or "no_grad", in which the others
    do, like the parameters of a model that is served unfrozen. Or "training", in which all do."""
    writes_constants: bool = False
    """The function is optimized while its constants hold other values."""

    def source(self):
        parameters = ", ".join([*(one.name for one in self.inputs), "k: int", "s: float", "flag: bool"])
        body = "\n".join([*self.statements, f"return ({', '.join(self.outputs)},)"])
        return f"def f({parameters}):\n{textwrap.indent(body, '    ')}\n"

    def arguments(self, variant):
        """New tensors, equal to those of the last time."""
        tensors = {}
        for one in self.inputs:
            is_plain = one.alias is None
            tensors[one.name] = (
                one.make(0 if one.frozen else variant, self.seed)
                if is_plain
                else eval(one.alias, {}, tensors)
            )
        for one in self.inputs:
            modes = ("training", "gradients" if one.name == "a0" else "no_grad")
            is_leaf = self.mode in modes and one.alias is None
            if is_leaf and tensors[one.name].is_floating_point():
                tensors[one.name].requires_grad_()
        return [*tensors.values(), *self.numbers[variant]]

    def _traced_graph(self):
        """With the numbers of the first variant built in."""
        scope, tensors = dict(SCOPE), self.arguments(0)[: len(self.inputs)]
        exec(self.source(), scope)
        with torch.random.fork_rng(devices=[]):
            graph = torch.jit.trace(
                lambda *tensors: scope["f"](*tensors, *self.numbers[0]), tensors, check_trace=False
            ).graph.copy()
        for kind in (torch.IntType, torch.FloatType, torch.BoolType):
            graph.addInput().setType(kind.get())
        return graph

    def _scripted_graph(self):
        unit = torch.jit.CompilationUnit()
        unit.define(
            self.source(), torch._jit_internal.createResolutionCallbackFromEnv(SimpleNamespace(**SCOPE))
        )
        return unit.f.graph.copy()

    @cached_property
    def constants(self):
        return {one.name: one.make(0, self.seed) for one in self.inputs if one.frozen}

    @cached_property
    def graph(self):
        graph = self._traced_graph() if self.mode == "trace" else self._scripted_graph()
        graph.setInsertPoint(next(iter(graph.nodes()), graph.return_node()))
        for one, value in zip(self.inputs, graph.inputs(), strict=False):
            if one.frozen:
                value.replaceAllUsesWith(graph.insertConstant(self.constants[one.name]))
        graph.setInsertPoint(graph.return_node())
        return graph

    def function(self):
        """One that has never run."""
        return torch._C._create_function_from_graph("f", self.graph.copy())

    def used_function(self):
        """One that has never run, or else one that has, with its constants written since."""
        function = self.function()
        if not self.writes_constants:
            return function
        floats = [one for one in self.constants.values() if one.is_floating_point()]
        memories = [
            one.as_strided([one.untyped_storage().nbytes() // one.itemsize], [1], 0) for one in floats
        ]
        for memory in memories:
            memory.neg_()
        for _ in range(2):
            with suppress(*ERRORS):
                function(*self.arguments(0))
        rng = random.Random(self.seed)
        for memory in memories:
            rng.choice([memory, memory, memory.data]).neg_()
        return function

    def can_be_built(self):
        try:
            return bool(self.graph)
        except ERRORS:
            return False

    def __str__(self):
        return "\n".join(
            [
                *(f"# {one}" for one in self.inputs),
                f"# {self.mode}; k, s, flag: {self.numbers}",
                self.source(),
            ]
        )
