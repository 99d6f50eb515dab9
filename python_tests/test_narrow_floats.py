"""bfloat16 and float16: each operator computes in float32, and rounds its result."""

from math import inf, nan

import pytest
import torch
from torch import nn

from python_tests.checks import (
    assert_same,
    compile_formulas,
    counted,
    gradients_of,
    runs_compiled,
    runs_wholly_compiled,
    script,
    warm,
)

pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])

EXACT = """
x + y; x - y; x * y; x / y; -x; x.abs(); x.relu(); x.floor(); x.round(); x.sign(); x * 0.1; x.clamp(-0.3, 0.7)
(x + 256) - 256; (x * 3).float(); x.double() * 2; (x.float() * 1.1).to(x.dtype); x.long() + 1
(x.int() * 301).to(x.dtype) * 2
x + 0.1; (x - 0.1).sign(); 0.3 - x; x + 257; torch.pow(1.0001, x) == 1
x > y; x == 0.1; x >= 0.1; x.isnan(); x.logical_not(); x.logical_and(y)
torch.where(x > 0, x, 0.1); x.masked_fill(y > 0, -1e4)
torch.cat([x, y * 2], 1); x.t().contiguous() * 2; x[1:, ::2] * 2; F.pad(x * 2, [1, 2], value=0.1)
x.tril() * 2; x[(y[:, 0] > 0).long()] * 2
torch.full_like(x, 0.1) * y; x.new_ones([3]) * 0.3; x + y.float(); x * y.int(); x.amax(1)
x.argmax(0); torch.maximum(x, y)
""".strip().splitlines()
ROUNDED = """
x.exp(); x.sigmoid(); x.tanh(); x.abs().sqrt(); x.abs().log(); F.gelu(x); F.silu(x); x**2
F.leaky_relu(x); F.hardswish(x)
x.abs().sum(1); x.abs().mean(0); x.softmax(1); x.log_softmax(0); x.var(1); x.norm(2, 1)
x.abs().cumsum(1); x.softmax(1, torch.float32)
x.abs() @ y.abs().t(); F.linear(x.abs(), y.abs(), y[:, 0].abs()); x[0].abs() @ y.abs().t()
F.max_pool1d(x, 2); x.float().abs().sum(0, dtype=x.dtype)
""".strip().splitlines()


def skip_without_instructions(dtype, request):
    if dtype == torch.float16 and request.node.callspec.params["every_isa"] == "portable":
        pytest.skip("float16 needs AVX2")


@pytest.mark.parametrize("formulas", EXACT)
def test_results_that_have_one_right_value(formulas, dtype, every_isa, request):
    skip_without_instructions(dtype, request)
    x, y = (4 * torch.randn(7, 37).to(dtype) for _ in "xy")
    x[0, :4] = torch.tensor([0.1, 0.0, 1e-7, 300])
    compiled, eager = compile_formulas(formulas)
    warm(compiled, x, y)
    with runs_wholly_compiled("add|mul|cat|where|to|gt"):
        got = compiled(x, y)
    assert_same(got, eager(x, y))
    torch.testing.assert_close(got, eager(x, y), rtol=0, atol=0)


def test_a_number_that_varies_is_rounded_like_a_constant(dtype, plugin):
    def f(x, a: float, n: int, t):
        return (x - a).sign(), a - x, x + n, x - t, torch.pow(1 + a / 1000, x) == 1, x * a

    x, t = torch.linspace(0, 0.7, 8).to(dtype), torch.tensor(0.1)
    function = warm(script(f), x, 0.1, 257, t)
    for a, n in [(0.1, 257), (0.3, 2049), (0.7, 3)]:
        with runs_compiled():
            got = function(x, a, n, t)
        torch.testing.assert_close(got, f(x, a, n, t), rtol=0, atol=0)


@pytest.mark.parametrize("formulas", ROUNDED)
def test_results_that_are_rounded(formulas, dtype, every_isa, request):
    skip_without_instructions(dtype, request)
    x, y = (torch.randn(7, 37).to(dtype) for _ in "xy")
    compiled, eager = compile_formulas(formulas)
    warm(compiled, x, y)
    with runs_wholly_compiled("exp|sum|mm|softmax|linear"):
        got = compiled(x, y)
    exact = eager(x.double(), y.double())
    for ours, theirs, right in zip(got, eager(x, y), exact, strict=True):
        assert (ours.dtype, ours.stride()) == (theirs.dtype, theirs.stride())
        assert_same(ours, right.to(ours.dtype)) if ours.dtype == dtype else assert_same(ours, theirs)


def test_conversions_round_to_even_and_keep_nan(dtype, every_isa, request):
    skip_without_instructions(dtype, request)
    compiled, eager = compile_formulas("(x * 1.0).to(y.dtype); y.float() * 1.0")
    y = torch.arange(-(2**15), 2**15).short().view(dtype)
    ties = (y[:-1].float() + y[1:].float()) / 2
    bits = torch.tensor([0x7F800001, 0x7FFFFFFF, -1], dtype=torch.int32).view(torch.float32)
    x = torch.cat([ties, ties.nextafter(torch.tensor(inf)), bits, torch.tensor([nan, inf, 3.4e38])])
    warm(compiled, x, y)
    with runs_compiled():
        torch.testing.assert_close(compiled(x, y), eager(x, y), rtol=0, atol=0, equal_nan=True)


MODELS = {
    "perceptron": lambda: (nn.Sequential(nn.Linear(70, 133), nn.GELU(), nn.Linear(133, 3)), (2, 70)),
    "encoder": lambda: (nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), (1, 5, 32)),
    "convolutions": lambda: (
        nn.Sequential(
            nn.Conv2d(3, 24, 3, 1, 1),
            nn.BatchNorm2d(24),
            nn.ReLU(True),
            nn.Conv2d(24, 24, 3, 1, 1, groups=24),
        ),
        (1, 3, 2, 4),
    ),
}


@pytest.mark.parametrize("freezes", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_as_accurate_as_in_aten(name, freezes, dtype, plugin):
    module, sizes = MODELS[name]()
    module, x = module.eval().to(dtype), torch.randn(sizes).to(dtype)
    with torch.no_grad():
        model = torch.jit.trace(module, x, check_trace=False)
        model = warm(torch.jit.freeze(model) if freezes else model, x)
        with runs_wholly_compiled("linear|mm|conv|norm"):
            got = model(x)
        stock = module(x)
        exact = module.double()(x.double())
    assert (got.dtype, got.stride()) == (stock.dtype, stock.stride())
    assert (got - exact).norm() <= 1.5 * (stock - exact).norm()


def test_a_cache_is_written_in_place(dtype, plugin):
    @torch.jit.script
    def step(cache, x, at: int):
        cache[at : at + 1] = x * 2
        return cache[: at + 1].float().sum(0)

    cache, x = torch.zeros(6, 8, dtype=dtype), torch.randn(1, 8).to(dtype)
    with counted() as risen:
        totals = [step(cache, x, at) for at in range(6)]
    assert risen["compiled_calls"] >= 5
    assert_same(cache, (x * 2).expand(6, 8).contiguous())
    assert_same(totals[-1], x[0].float() * 12)


def test_other_operators_and_gradients_stay_with_aten(dtype, plugin):
    compiled, eager = compile_formulas("F.hardshrink(x * 2, 0.1); (y.float() * 3).sin().cumsum(0)")
    x, y = (torch.randn(9).to(dtype).requires_grad_() for _ in "xy")
    for _ in range(5):
        with counted() as risen:
            got = compiled(x, y)
            gradients = gradients_of(got, (x, y))
    assert risen["compiled_calls"] > 0
    assert_same((got, gradients), (eager(x, y), gradients_of(eager(x, y), (x, y))))


PRODUCTS = """
F.linear(x, y); F.linear(x, y, y[:, 0]).relu() @ F.linear(x, y).t(); x[0] @ y.t(); x @ y[0]
x[:, 1:-1] @ y[:, 1:-1].t(); x.t().contiguous().t() @ y.t(); x[:, 1:] @ y[:, 1:].t()
x[:, ::2] @ y[:, ::2].t(); x[:, 2:] @ y[:, :-2].t()
torch.stack([x, -x]) @ torch.stack([y, y * 2]).transpose(1, 2); torch.addmm(y[:, 0], x, y.t())
x @ y.t().contiguous(); x.flip(1) @ y.t(); x[:1].expand(3, -1) @ y.t()
""".strip().splitlines()


def whole_numbers(*sizes, dtype):
    """Their sums are exact in any order, so each product has one right value."""
    return torch.randint(-2, 3, sizes).to(dtype)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 4, 1), (3, 6, 2), (7, 38, 5), (29, 70, 77), (2, 2300, 3)]
)
@pytest.mark.parametrize("formulas", PRODUCTS)
def test_products_in_every_layout(formulas, rows, depth, columns, dtype, plugin):
    x, y = whole_numbers(rows, depth, dtype=dtype), whole_numbers(columns, depth, dtype=dtype)
    compiled, eager = compile_formulas(formulas)
    warm(compiled, x, y)
    with runs_wholly_compiled("mm|matmul|linear"):
        got = compiled(x, y)
    torch.testing.assert_close(got, eager(x, y), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("formula", "rows", "depth", "columns"),
    [("(x.float() @ y.float().t()).relu()", 5, 32, 20), ("(x @ y.t()).relu()", 2, 4, 3)],
    ids=["widened by the model", "small"],
)
def test_a_product_keeps_subnormal_factors(formula, rows, depth, columns, dtype, plugin):
    compiled, eager = compile_formulas(formula)
    x = torch.full((rows, depth), torch.finfo(dtype).smallest_normal / 4, dtype=dtype)
    y = torch.full((columns, depth), 4096, dtype=dtype)
    warm(compiled, x, y)
    with runs_wholly_compiled("matmul"):
        got = compiled(x, y)
    torch.testing.assert_close(got, eager(x, y), rtol=0, atol=0)


@torch.no_grad()
def test_products_of_the_only_chunk(dtype, plugin):
    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)

        def forward(self, x):
            (chunk,) = x.chunk(1)
            return self.encoder(chunk), x[0, :, :5] @ chunk

    module, x = Layers().eval().to(dtype), whole_numbers(1, 5, 32, dtype=dtype)
    model = torch.jit.freeze(torch.jit.script(module))
    warm(model, x)
    with runs_compiled():
        got = model(x)
    assert torch.equal(got[1], module(x)[1])
