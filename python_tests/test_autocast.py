"""Under CPU autocast, a plan makes the conversions that TorchScript and the dispatcher would."""

import pytest
import torch
from torch import nn

import torchgraft
from python_tests.checks import assert_same, compile_formulas, counted, runs_compiled, warm
from python_tests.test_narrow_floats import MODELS

pytestmark = pytest.mark.usefixtures("plugin")


@pytest.fixture(params=["casts in the graph", "casts in the dispatcher"], autouse=True)
def place_of_the_casts(request):
    earlier = torch._C._jit_set_autocast_mode(request.param == "casts in the graph")
    yield
    torch._C._jit_set_autocast_mode(earlier)


def stock(function, *inputs):
    torchgraft.disable()
    try:
        return function(*inputs)
    finally:
        torchgraft.enable(strict=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "formulas",
    [
        "(x @ y.t()).relu(); F.linear(x, y, y[:, 0]) + 1; x * y; (x.double() @ y.double().t()) * 2",
        "torch.cat([x @ y.t(), x], 1) * 2; F.mse_loss(x @ y.t(), y[:, :7], reduction='none')",
        "torch.einsum('ab,cb->ac', [x, y]) * 2; torch.tensordot(x, y, dims=2) + 1",
        "(x @ y.t()).cumprod(0) * 2; F.prelu(x, y[0]) * 2",
        "F.conv1d(x[None], y[:, :, None].permute(2, 0, 1)) * 2",
        "torch.baddbmm(x[None, :, :1], x[None], y.t()[None]).abs()",
    ],
)
def test_small_whole_numbers_give_the_same_results(formulas, dtype):
    x, y = (torch.randint(-1, 2, (7, 9)).float() for _ in "xy")
    compiled, _ = compile_formulas(formulas)
    with torch.autocast("cpu", dtype):
        warm(compiled, x, y)
        with counted() as risen:
            got = compiled(x, y)
        want = stock(compiled, x, y)
    assert risen["compiled_calls"] > 0 == risen["fallback_calls"]
    assert_same(got, want)
    torch.testing.assert_close(got, want, rtol=0, atol=0)


@pytest.mark.parametrize("freezes", [False, True])
@pytest.mark.parametrize("name", ["perceptron", "convolutions"])
def test_a_model_is_as_accurate_as_in_aten(name, freezes):
    module, sizes = MODELS[name]()
    x = torch.randn(sizes)
    with torch.no_grad():
        model = torch.jit.script(module.eval())
        model = torch.jit.freeze(model) if freezes else model
        with torch.autocast("cpu"):
            warm(model, x)
            with runs_compiled(regions=1):
                got = model(x)
            want = stock(model, x)
        exact = module(x)
    assert (got.dtype, got.stride()) == (want.dtype, want.stride())
    assert (got - exact).norm() <= 1.5 * (want - exact).norm()


def test_calls_with_and_without_it_have_their_own_plans():
    compiled, eager = compile_formulas("(x @ y.t()).relu()")
    x, y = (torch.randint(-3, 4, (7, 9)).float() for _ in "xy")
    for is_checked in False, False, True:
        for dtype, is_on in (torch.bfloat16, False), (torch.bfloat16, True), (torch.float16, True):
            with torch.autocast("cpu", dtype, is_on), counted() as risen:
                assert_same(compiled(x, y), eager(x, y))
            assert not is_checked or risen["compiled_calls"] == 1


def test_gradients_stay_with_aten():
    module = nn.Sequential(nn.Linear(8, 8), nn.Softplus(), nn.Linear(8, 1))
    model, x = torch.jit.script(module), torch.randn(3, 8)
    for _ in range(4):
        with torch.autocast("cpu"), counted() as risen:
            y = model(x)
    assert risen["compiled_calls"] == 0
    assert all(one.any() for one in torch.autograd.grad(y.sum(), list(model.parameters())))
