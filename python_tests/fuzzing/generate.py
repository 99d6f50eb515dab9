"""Grows a program a statement at a time, and keeps those that run eagerly."""

import random
from dataclasses import dataclass, replace
from functools import cache

import torch

from python_tests.fuzzing.expressions import (
    BRANCHES,
    FAMILIES,
    FAMILIES_IN_ORDER,
    FAMILIES_OF_GEOMETRY,
    FAMILIES_OF_KERNELS,
    FAMILIES_OF_SIZES,
)
from python_tests.fuzzing.program import ERRORS, LAYOUTS, SCOPE, Input, Program
from python_tests.fuzzing.statements import STATEMENTS_OF_STATE

MAX_ELEMENTS = 200_000
SIZES = [
    0,
    *[1, 2, 3, 4] * 6,
    *[5, 6, 7, 8, 9, 12, 15, 16, 17] * 2,
    24,
    31,
    32,
    33,
    48,
    64,
    65,
    100,
    130,
    300,
]
DTYPES = tuple([torch.float32] * 10 + [torch.float64] * 2 + [torch.int64] * 2 + [torch.int32, torch.bool])
MODES = tuple(["script"] * 14 + ["trace"] * 3 + ["no_grad"] * 2 + ["gradients", "training"])
REALS = [0.0, 1.0, -1.0, 0.5, 2.0, -0.25, 3.7, 0.001]
CONDITIONS = [
    "flag",
    "not flag",
    "k > 1",
    "{x}.size(-1) > 4",
    "{x}.dim() > 2",
    "{x}.numel() % 2 == 0",
    "bool({x}.sum() > 0.37)",
]


@dataclass(frozen=True)
class Aim:
    """What the programs are to be like."""

    families: list
    sizes: list
    ranks: list
    variants: int = 3
    share_of_varying_sizes: float = 0.4
    share_of_state: float = 0.04
    modes: tuple = MODES
    dtypes: tuple = DTYPES


AIMS = {
    "all": Aim(FAMILIES, SIZES, [0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5]),
    "sizes": Aim(FAMILIES_OF_SIZES, [1, 1, 2, 2, *range(1, 20), 24, 33], [1, 2, 3, 3, 4, 4, 4], 9, 0.6),
    "order": Aim(
        FAMILIES_IN_ORDER, [1, 2, 2, 3, 3, 4, 5, 8, 16, 19, 33, 70, 260], [1, 2, 2, 3, 3, 3, 4], 4, 0.4
    ),
    "state": Aim(FAMILIES, [1, 2, 2, 3, 3, 4, 5, 8, 19, 70, 130], [1, 2, 2, 2, 3, 3, 4], 4, 0.4, 0.6),
    "geometry": Aim(
        FAMILIES_OF_GEOMETRY, [1, 2, 3, *range(1, 12), 17, 26, 40], [1, 2, 3, 4, 4, 4, 4], 5, 0.5
    ),
    "gradients": Aim(
        FAMILIES,
        [1, 2, 2, 3, 3, 4, 5, 8, 19, 40],
        [1, 2, 2, 2, 3, 3, 4],
        4,
        0.4,
        0.08,
        ("gradients", "training"),
        (torch.float32, torch.float64),
    ),
    "kernels": Aim(
        FAMILIES_OF_KERNELS,
        [1, 2, 3, 4, 5, 7, 8, 9, 16, 19, 33, 64, 70, 130, 260, 530, 1100],
        [2, 2, 3, 4, 4],
        2,
        0.2,
    ),
}


@cache
def formatter(template):
    return compile(f'f"""{template} """', template, "eval")


class Holes:
    """Fills in one expression, whose first operand is `x`."""

    def __init__(self, generator, x):
        self.generator, self.rng, self.aim, self.x = generator, generator.rng, generator.aim, x
        self.rank = max(generator.scopes[0][x].dim(), 1)
        self.lengths = [{"n": self.rng.choice(self.aim.sizes), "m": self.size()}] * self.aim.variants
        if self.rng.random() < 0.2:
            self.lengths = [one | {"n": self.rng.choice(self.aim.sizes)} for one in self.lengths]

    def __getitem__(self, name):
        if not hasattr(self, name):
            raise KeyError(name)
        return getattr(self, name)

    def fill(self, template):
        return eval(formatter(template), {}, self).strip()

    def pick(self, *choices):
        return self.rng.choice(choices)

    def maybe(self, text):
        return self.pick(text, text, None)

    def flag(self):
        return self.pick(False, True)

    def size(self):
        return self.pick(1, 2, 2, 3, 4)

    def small(self):
        return self.pick(0, 1, 2, -1, -2, "k")

    def real(self):
        return self.pick(*REALS, "s")

    def number(self):
        return self.pick(
            self.real(), self.small(), self.pick(7, 100_000, -0.0, "inf", "float('nan')", 2**40, 1e-30, 3)
        )

    def dtype(self):
        return self.pick(*DTYPES[8:])

    def dim(self):
        return self.rng.randrange(-self.rank, self.rank)

    def order(self):
        return self.rng.sample(range(self.rank), self.rank)

    def dims(self):
        return [dim - self.pick(0, self.rank) for dim in self.order()[: self.pick(1, 1, 2, 3)]]

    def repeats(self):
        return [self.pick(1, self.size()) for _ in range(self.rank)]

    def window(self, dims, least=1):
        return [self.size() - 1 + least for _ in range(dims)]

    def condition(self):
        return self.pick(*CONDITIONS).format(x=self.x)

    def expression(self):
        return Holes(self.generator, self.x).fill(self.pick(*self.pick(*self.aim.families)))

    def inner(self, name):
        """An expression of a variable that the statement makes itself."""
        forms = [
            "{}",
            "{}.tanh()",
            "({} * s).relu_()",
            "{}.flip(-1)",
            "{}.cumsum(-1)",
            "{}.softmax(-1)",
            "{}.abs().mean()",
        ]
        return self.pick(*forms).format(name)

    def y(self):
        """An old value, or a new one that broadcasts with x."""
        if self.rng.random() < 0.6:
            return self.rng.choice(self.generator.names)
        shape = self.pick("x.shape", "x.shape", "x.shape[-1:]", "()", "*x.shape[:-1], 1", "m, *x.shape")
        return self.new(shape, **self.pick({}, {}, {"dtype": self.pick(*DTYPES)}))

    def new(self, shape, **properties):
        scopes = self.generator.scopes
        operands = [scope.get(self.x, scopes[0][self.x]) for scope in scopes]
        shapes = [
            tuple(eval(f"({shape})", lengths | {"x": x}))
            for lengths, x in zip(self.lengths, operands, strict=True)
        ]
        return self.generator.add_input(shapes, **{"dtype": operands[0].dtype} | properties)

    def finite(self, shape):
        """For the weights that docs/numerics.md requires to be finite."""
        return self.new(shape, values="normal")

    def several(self, *shapes):
        """Weights, in whose shapes `e` is the last size of x."""
        return ", ".join(self.finite(shape.replace("e", "x.shape[-1]")) for shape in shapes)

    def index(self, shape):
        return self.new(shape, dtype=self.pick(torch.int64, torch.int64, torch.int32), values=self.size())


class Generator:
    def __init__(self, seed, aim):
        self.seed, self.rng, self.aim = seed, random.Random(seed), aim
        self.inputs, self.statements, self.names = [], [], []
        self.values = self.rng.choice(["normal", "normal", "special"])
        self.numbers = tuple(
            (self.rng.randrange(4), self.rng.choice(REALS), self.rng.random() < 0.7)
            for _ in range(self.aim.variants)
        )
        # A variant's scope lacks the variables from its first error on.
        self.scopes = [SCOPE | dict(zip(("k", "s", "flag"), one, strict=True)) for one in self.numbers]

    def program(self):
        self._add_first_inputs()
        length, results = self.rng.choice([1, 2, 3, 4, 6, 8, 12]), []
        while len(results) < length:
            name, before = f"v{len(results)}", len(self.inputs)
            if self._try_statement(name):
                self.names.append(name)
                results.append(name)
            else:
                del self.inputs[before:]
        others = [name for name in results[:-1] if self.rng.random() < 0.3]
        program = Program(
            self.seed, tuple(self.inputs), self.numbers, tuple(self.statements), (*others, results[-1])
        )
        program = self._with_stray_size(program)
        other = replace(program, mode=self.rng.choice(self.aim.modes))
        return other if other.mode == "script" or other.can_be_built() else program

    def _with_stray_size(self, program):
        """A last variant, which is the second with one symbolic size changed alone. A guard must notice."""
        symbolic = [
            (one, dim)
            for one in program.inputs
            for dim, (first, second) in enumerate(zip(*one.shapes[:2], strict=False))
            if first != second and second > 1 and one.alias is None
        ]
        if not symbolic:
            return program
        stray, dim = self.rng.choice(symbolic)
        shape = list(stray.shapes[1])
        # Or it equals another size by chance. The bound keeps the results small.
        others = [size for size in shape if size != shape[dim] and size <= 4 * shape[dim]]
        shape[dim] = self.rng.choice(others) if others and self.rng.random() < 0.4 else shape[dim] + 1
        inputs = tuple(
            replace(one, shapes=(*one.shapes, tuple(shape) if one is stray else one.shapes[1]))
            for one in program.inputs
        )
        return replace(program, inputs=inputs, numbers=(*self.numbers, self.numbers[1]))

    def add_input(self, shapes, **properties):
        if max(torch.Size(shape).numel() for shape in shapes) > MAX_ELEMENTS:
            raise RuntimeError("too large")
        frozen = bool(self.inputs) and len(set(shapes)) == 1 and self.rng.random() < 0.4
        one = Input(
            f"a{len(self.inputs)}", None, tuple(shapes), self.rng.choice(LAYOUTS), self.values, frozen
        )
        self.inputs.append(one := replace(one, **properties))
        for variant, scope in enumerate(self.scopes):
            scope[one.name] = one.make(variant, self.seed) if one.alias is None else eval(one.alias, scope)
        return one.name

    def _add_first_inputs(self):
        rank = self.rng.choice(self.aim.ranks)
        while not self.inputs:
            first = [self.rng.choice(self.aim.sizes) for _ in range(rank)]
            varies = [self.rng.random() < self.aim.share_of_varying_sizes for _ in first]
            shapes = [
                tuple(
                    self.rng.choice(self.aim.sizes) if moves else size
                    for size, moves in zip(first, varies, strict=True)
                )
                for _ in range(self.aim.variants)
            ]
            if max(torch.Size(shape).numel() for shape in shapes) <= MAX_ELEMENTS // 2:
                self.names.append(self.add_input(shapes, dtype=self.rng.choice(self.aim.dtypes)))
        if self.rng.random() < 0.2:
            alias = self.rng.choice(["a0", "a0[...]", *(["a0[1:]", "a0.transpose(0, -1)"] if rank else [])])
            self.names.append(self.add_input(shapes, alias=alias, frozen=False))

    def _statement(self, name):
        x = self.rng.choice(self.names[-2:] if self.rng.random() < 0.7 else self.names)
        holes, kind = Holes(self, x), self.rng.random()
        if kind > 1 - self.aim.share_of_state:
            return holes.fill(self.rng.choice(self.rng.choice(STATEMENTS_OF_STATE))).replace("RESULT", name)
        if kind < 0.09:
            return holes.fill(self.rng.choice(BRANCHES)).replace("RESULT", name)
        if kind < 0.13:
            for scope in self.scopes:
                scope[name] = scope.get(x, self.scopes[0][x])
            rounds = self.rng.choice(["k", 2, 3])
            return f"{name} = {x}\nfor _ in range({rounds}):\n    {name} = {Holes(self, name).expression()}"
        return f"{name} = {holes.expression()}"

    def _try_statement(self, name):
        try:
            statement = self._statement(name)
        except (IndexError, RuntimeError, ZeroDivisionError):
            return False
        if "dot_product" in statement and any(one.layout == "windows" for one in self.inputs):
            return False  # ATen's fused attention leaves parts of its result unwritten.
        code, may_raise = compile(statement, "statement", "exec"), self.rng.random() < 0.1
        for variant, scope in enumerate(self.scopes):
            constants = [(scope[one.name], scope[one.name]._version) for one in self.inputs if one.frozen]
            scope.pop(name, None)
            try:
                exec(code, scope)
            except NameError:
                continue
            except (*ERRORS, KeyError):
                if variant > 0 and may_raise:
                    continue
                return False
            result = scope[name]
            is_small = result is not None and result.numel() <= MAX_ELEMENTS and result.dim() <= 6
            if not is_small or any(tensor._version != version for tensor, version in constants):
                return False
        self.statements.append(statement)
        return True


def generate(seed, aim="all"):
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Generator(seed, AIMS[aim]).program()
