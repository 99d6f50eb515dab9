"""Random layers, large enough for Winograd, chunks and prefetching. LAYER_DRAWS asks for more."""

import copy
import os
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from python_tests.checks import compile_formulas, runs_compiled, warm
from torchgraft._core.jit import reloaded

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("LAYER_DRAWS", "3"))))

# Of a convolution's result y, its input x, and an operand z of y's sizes in any layout.
EPILOGUES = [
    lambda y, x, z: y,
    lambda y, x, z: y.relu(),
    lambda y, x, z: F.silu(y),
    lambda y, x, z: (y + z).relu(),
    lambda y, x, z: y * z[:, :1] + z[:, :, :1, :1],
    lambda y, x, z: F.leaky_relu(y + x.mean(1, keepdim=True)),
    lambda y, x, z: y.relu() + y.flip(3),
    lambda y, x, z: torch.cat([y.relu(), z], 1)[:, : y.size(1) + 16],
    lambda y, x, z: F.max_pool2d(y.relu(), 3, 1, 1),
    lambda y, x, z: torch.where(y > 0, y, z.double().float() * y),
    lambda y, x, z: F.hardswish(y) * y.mean((2, 3), keepdim=True).sigmoid(),
]


class Convolutions(nn.Module):
    def __init__(self, rng, inputs, outputs):
        super().__init__()
        self.epilogue, self.returns_both = rng.choice(EPILOGUES), rng.random() < 0.2
        self.first = nn.Conv2d(inputs, outputs, 3, padding=1, bias=rng.random() < 0.7)
        nothing = torch.zeros(1, outputs, 3, 3)
        middle, length = self.epilogue(nothing, nothing, nothing).size(1), rng.choice([1, 3, 3])
        second = nn.Conv2d(middle, 32, length, rng.choice([1, 1, 2]), length // 2)
        self.second = rng.choice([nn.Identity(), second, second])

    def forward(self, x, z):
        y = self.first(x)
        result = self.second(self.epilogue(y, x, z))
        return (result, y) if self.returns_both else (result,)


def traced(rng, module, *inputs):
    model = torch.jit.trace(module.eval(), inputs, check_trace=False)
    return warm(reloaded(torch.jit.freeze(model) if rng.random() < 0.6 else model), *inputs)


@torch.no_grad()
def test_convolutions_and_their_epilogues(seed, every_isa):
    rng = random.Random(seed)
    inputs, outputs = rng.choice([32, 48, 64]), rng.choice([32, 40, 64, 80])
    module = Convolutions(rng, inputs, outputs)
    batch, sides = rng.choice([1, 1, 2]), [rng.choice([8, 12, 14, 16, 19, 20, 28, 32]) for _ in range(2)]
    layouts = [torch.contiguous_format, torch.channels_last]
    x, z = (torch.randn(batch, n, *sides).to(memory_format=rng.choice(layouts)) for n in (inputs, outputs))
    model = traced(rng, module, x, z)
    with runs_compiled():
        results = model(x, z)
    exact = copy.deepcopy(module).double()(x.double(), z.double())
    for got, want, stock in zip(results, exact, module(x, z), strict=True):
        assert got.stride() == stock.stride()
        assert (got - want).abs().max() <= 1e-5 * want.abs().max()


@torch.no_grad()
def test_deep_products_are_exact_on_whole_numbers(seed, every_isa):
    rng = random.Random(seed)
    depth, columns = rng.choice([255, 256, 511, 512, 700, 1030, 2100]), rng.choice([9, 16, 64, 65, 130, 200])
    layer = nn.Linear(depth, columns, dtype=rng.choice([torch.float32, torch.float32, torch.float64]))
    for parameter in layer.parameters():
        parameter.copy_(torch.randint_like(parameter, -3, 4))
    batches = [torch.randint(-3, 4, (rng.choice([1, 6, 7, 13, 49, 100, 300]), depth)) for _ in range(2)]
    model = traced(rng, nn.Sequential(layer, nn.ReLU()), batches[0].to(layer.weight))
    for x in batches:
        with runs_compiled():
            got = model(x.to(layer.weight))
        assert torch.equal(got, layer(x.to(layer.weight)).relu())


def test_few_rows_by_a_large_input_are_exact_on_whole_numbers(seed, every_isa):
    rng = random.Random(seed)
    compiled, eager = compile_formulas(rng.choice(["(x @ y).relu()", "F.linear(x, y.t()) + 1"]))
    dtype, is_transposed = rng.choice([torch.float32, torch.float32, torch.float64]), rng.random() < 0.5
    depth, columns = rng.randint(300, 1500), rng.randint(300, 1100)
    for _ in range(3):
        depth, columns = (size + rng.choice([0, 0, 1, 37]) for size in (depth, columns))
        x = torch.randint(-3, 4, (rng.choice([1, 2, 6, 7, 9, 16, 17, 31, 95]), depth)).to(dtype)
        y = torch.randint(-3, 4, (depth, columns)).to(dtype)
        y = y.t().contiguous().t() if is_transposed else y
        warm(compiled, x, y)
        with runs_compiled():
            got = compiled(x, y)
        torch.testing.assert_close(got, eager(x, y), rtol=0, atol=0)


class NarrowLayers(nn.Module):
    """With weights of -1, 0 and 1, and small whole numbers between them."""

    def __init__(self, rng, depth):
        super().__init__()
        middle, columns = (rng.choice([1, 2, 3, 6, 9, 16, 30, 64, 65, 130, 200]) for _ in range(2))
        self.first, self.second = nn.Linear(depth, middle), nn.Linear(middle, columns, bias=False)
        self.skipped, self.attends = rng.choice([0, 0, 1, 2]), rng.random() < 0.4
        for parameter in self.parameters():
            parameter.data = torch.randint_like(parameter, -1, 2)

    def forward(self, x):
        y = self.first(x[..., self.skipped :]).clamp(-2, 2)
        return (y @ y.transpose(1, 2)).clamp(-2, 2) @ y if self.attends else self.second(y)


@torch.no_grad()
def test_bfloat16_products_are_exact_on_whole_numbers(seed, plugin):
    rng = random.Random(seed)
    depth = rng.choice([2, 4, 7, 30, 32, 64, 254, 512, 1030, 4200])
    module = NarrowLayers(rng, depth).bfloat16()
    sizes = [(rng.choice([1, 2, 5]), rng.choice([1, 2, 7, 13, 50, 300])) for _ in range(3)]
    batches = [torch.randint(-2, 3, (*two, depth + module.skipped)).bfloat16() for two in sizes]
    model = traced(rng, module, batches[0])
    for x in batches:
        warm(model, x)
        with runs_compiled():
            got = model(x)
        assert torch.equal(got, copy.deepcopy(module).float()(x.float()).bfloat16())


class Gaussians(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.register_buffer("centres", torch.linspace(0, 3, rng.choice([7, 20, 32])))
        self.sign, self.returns_basis = rng.choice([None, -1.0, 0.5]), rng.random() < 0.3
        self.layer = nn.Linear(len(self.centres), rng.choice([3, 16, 70]), bias=False)
        self.layer.weight.data *= rng.choice([1, 1, 1e-6, 1e20])

    def forward(self, distance):
        basis = torch.exp(-20 * (distance - self.centres).square())
        basis = basis if self.sign is None else basis * self.sign
        return self.layer(basis), basis if self.returns_basis else distance + 1


@torch.no_grad()
def test_the_tails_of_gaussians_are_kept(seed, every_isa):
    """In the last rows every element is subnormal, or zero."""
    rng = random.Random(seed)
    module, distance = Gaussians(rng), torch.linspace(0, 5.4, rng.choice([40, 333, 5000]))[:, None]
    model = traced(rng, module, distance)
    with runs_compiled():
        got, other = model(distance)
    torch.testing.assert_close(other, module(distance)[1], rtol=1e-4, atol=3e-45)
    module.returns_basis = True
    basis, weight = module(distance)[1].double(), module.layer.weight.double().t()
    bound = (1e-4 * basis.abs() + 3e-45) @ weight.abs() + 1e-45
    assert ((got - basis @ weight).abs() <= bound).all()
