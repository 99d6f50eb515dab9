import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torchgraft
from python_tests.checks import assert_same, check_compiles_whole, runs_compiled, runs_original, script, warm

SIZES = [1, 2, 3, 5, 8, 9, 16, 17, 31, 48, 64, 65, 100, 130, 257]


def whole_numbers(*sizes, dtype=torch.float32):
    """Their sums are exact in any order, so that no rounding can hide a misplaced element."""
    return torch.randint(-3, 4, sizes).to(dtype)


def laid_out(rng, *sizes, dtype):
    match rng.choice(["contiguous", "transposed", "sliced"]):
        case "transposed" if len(sizes) > 1:
            return whole_numbers(*sizes[:-2], sizes[-1], sizes[-2], dtype=dtype).mT
        case "sliced":
            return whole_numbers(*sizes[:-1], 2 * sizes[-1] + 300, dtype=dtype)[..., 1 :: rng.choice([1, 2])][
                ..., : sizes[-1]
            ]
    return whole_numbers(*sizes, dtype=dtype)


def frozen_linear(weight, bias):
    layer = nn.Linear(1, 1)
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
    model = nn.Sequential(layer, nn.ReLU()).eval().requires_grad_(False)
    return model, torch.jit.freeze(torch.jit.script(model))


@pytest.mark.parametrize("seed", range(4))
def test_frozen_linear_of_any_size(seed, every_isa):
    rng = random.Random(seed)
    for _ in range(12):
        m, n, k = (rng.choice(SIZES) for _ in range(3))
        dtype = rng.choice([torch.float32, torch.float32, torch.float64])
        model, frozen = frozen_linear(laid_out(rng, n, k, dtype=dtype), whole_numbers(n, dtype=dtype))
        x = laid_out(rng, *rng.choice([(), (m,), (m,), (2, m)]), k, dtype=dtype)
        warm(frozen, x)
        with runs_compiled(regions=1):
            assert_same(frozen(x), model(x))


@pytest.mark.parametrize("seed", range(4))
def test_matmul_of_any_size_rank_and_layout(seed, every_isa):
    def f(a, b):
        return (a @ b) * 2

    rng = random.Random(seed)
    for _ in range(16):
        m, n, k = (rng.choice(SIZES) for _ in range(3))
        dtype = rng.choice([torch.float32, torch.float32, torch.float64])
        left = rng.choice([(k,), (m, k), (m, k), (3, m, k), (2, 1, m, k)])
        right = rng.choice([(k,), (k, n), (k, n), (3, k, n), (1, k, n)])
        check_compiles_whole(f, laid_out(rng, *left, dtype=dtype), laid_out(rng, *right, dtype=dtype))


@pytest.mark.parametrize(
    ("m", "n", "k"), [(0, 4, 4), (4, 0, 4), (4, 4, 0), (600, 70, 300), (3, 20, 5000), (2, 1, 70_000)]
)
def test_empty_and_long_products(m, n, k, plugin):
    def f(x, w, b):
        return F.linear(x, w, b)

    check_compiles_whole(f, whole_numbers(m, k), whole_numbers(n, k), whole_numbers(n))


def test_a_long_sum_stays_accurate(plugin):
    def f(x, w):
        return x @ w

    x, w = torch.tensor([0.1, 0.2, 0.3, 0.55, 0.7, 0.9])[:, None].repeat(1, 100_000), torch.ones(100_000, 64)
    with runs_compiled():
        got = warm(script(f), x, w)(x, w)
    assert_same(got, f(x.double(), w.double()).float())


def test_infinities_stay_in_their_rows_and_columns(every_isa):
    weight, x = whole_numbers(19, 21), whole_numbers(7, 21)
    weight[18, 20] = x[6, 0] = torch.inf
    model, frozen = frozen_linear(weight, whole_numbers(19))
    with runs_compiled():
        assert_same(warm(frozen, x)(x), model(x))


@pytest.mark.parametrize("bias", [True, False])
def test_sibling_layers_become_one_product(bias, monkeypatch, capfd):
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = nn.ModuleList(nn.Linear(20, width, bias) for width in (3, 1, 5))

        def forward(self, x):
            return [head(x).tanh() for head in self.heads]

    model, x = Heads().eval().requires_grad_(False), torch.randn(2, 7, 20)
    monkeypatch.setenv("TORCHGRAFT_DUMP", "graphs")
    with torchgraft.enabled(strict=True), runs_compiled():
        assert_same(warm(torch.jit.freeze(torch.jit.script(model)), x)(x), model(x))
    assert capfd.readouterr().err.split("after decompose")[1].count("aten::matmul") == 1


@pytest.mark.parametrize("sizes", [(1, 3), (1, 1, 3), (2, 3)])
@pytest.mark.parametrize("columns", [1, 4])
def test_a_parameter_times_a_batch_has_atens_strides(sizes, columns, plugin):
    def f(w, x):
        return w @ (x * 2), (w * 2) @ x

    w, x = whole_numbers(*sizes).requires_grad_(), whole_numbers(2, 3, columns)
    with torch.no_grad(), runs_compiled():
        for got, want in zip(warm(script(f), w, x)(w, x), f(w, x), strict=True):
            assert (got.tolist(), got.stride()) == (want.tolist(), want.stride())


def test_a_view_that_was_made_to_require_gradients_runs_the_original(plugin):
    def f(w, x):
        return w @ (x * 2)

    w, x = whole_numbers(2, 1, 3)[:1].requires_grad_(), whole_numbers(2, 3, 4)
    with torch.no_grad(), runs_original():
        assert warm(script(f), w, x)(w, x).stride() == f(w, x).stride()


def test_addmm_bmm_and_products_of_products(plugin):
    def f(a, b, c):
        first = torch.addmm(c, a, b, beta=2, alpha=3)
        batched = torch.bmm(first.view(2, 3, 5), first.view(2, 3, 5).transpose(1, 2))
        return (first.t() @ a).t().contiguous(), batched + 1, a.mm(b) * a.mm(b * 2)

    check_compiles_whole(f, whole_numbers(6, 4), whole_numbers(4, 5), whole_numbers(5))


@pytest.mark.parametrize("rows", [1, 3, 13, 40])
def test_few_rows_times_a_large_matrix(rows, every_isa):
    def f(a, b):
        return (a @ b).relu()

    compiled = script(f)
    for depth, columns in [(300, 1100), (300, 1100), (517, 2051), (1030, 263)]:
        a, b = whole_numbers(rows, depth), whole_numbers(depth, columns)
        warm(compiled, a, b)
        with runs_compiled(regions=1):
            assert_same(compiled(a, b), f(a, b))


@torch.no_grad()
def test_exponentials_too_large_to_be_scaled_give_pytorchs_answer(plugin):
    class Growth(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(16, 16)

        def forward(self, x):
            return self.layer(x.exp())

    module, x = Growth().eval(), torch.randn(4, 16)
    model = warm(torch.jit.freeze(torch.jit.script(module)), x)
    assert "lift" in str(torchgraft.explain(torch.jit.script(module), x, show=["schedule"]))
    with runs_compiled():
        assert_same(model(x), module(x))
    for value in (60, 100, torch.nan):
        x[1, 3] = value
        assert_same(model(x), module(x))
