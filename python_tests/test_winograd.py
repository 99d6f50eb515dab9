"""Dense 3x3 convolutions with many channels. Their error is relative to the layer's largest value."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torchgraft
from python_tests.checks import assert_same, counted, runs_compiled, warm

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def uses_winograd(module, x):
    return "transformed argument" in str(torchgraft.explain(torch.jit.script(module), x, show=["program"]))


def assert_accurate(model, module, x):
    with runs_compiled(regions=1):
        got = model(x)
    exact = copy.deepcopy(module).double()(x.double())
    assert got.stride() == module(x).stride()
    assert (got - exact).abs().max() <= 1e-5 * exact.abs().max()


def layer(inputs=64, outputs=64, **options):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, **{"padding": 1} | options), nn.ReLU()).eval()


@pytest.mark.parametrize("seed", range(6))
def test_any_size_padding_and_layout(seed, every_isa):
    rng = random.Random(seed)
    inputs, outputs = rng.choice([48, 64, 67, 130]), rng.choice([48, 64, 71, 128])
    module = layer(inputs, outputs, padding=(rng.randrange(3), rng.randrange(3)), bias=seed % 2 == 0)
    x = torch.randn(rng.choice([1, 2]), inputs, rng.randint(20, 40), rng.randint(20, 40))
    x = x.contiguous(memory_format=rng.choice([torch.contiguous_format, torch.channels_last]))
    model = torch.jit.script(module)
    assert uses_winograd(module, x)
    assert_accurate(warm(torch.jit.freeze(model) if seed < 3 else model, x), module, x)


def test_the_epilogue_joins_the_output_transform():
    model, x = torch.jit.script(nn.Sequential(layer(), layer())), torch.randn(1, 64, 24, 24)
    assert "after merge epilogues" in str(torchgraft.explain(model, x, show=["schedule"]))


def test_small_images_with_large_weights(plugin):
    module, x = layer(256, 256), torch.randn(1, 256, 13, 13)
    assert uses_winograd(module, x)
    assert_accurate(warm(torch.jit.script(module), x), module, x)


def test_few_plans_serve_all_sizes(plugin):
    module = nn.Sequential(layer(), nn.MaxPool2d(2), layer())
    model = warm(torch.jit.script(module), torch.randn(1, 64, 30, 30))
    with counted() as risen:
        for sizes in [(1, 33, 41), (2, 50, 27), (1, 24, 24), (3, 9, 70), (1, 4, 5), (1, 2, 2), (2, 35, 36)]:
            assert_accurate(model, module, torch.randn(sizes[0], 64, *sizes[1:]))
    assert risen["plans_compiled"] <= 3


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 3e38])
def test_what_is_not_finite_reaches_only_its_neighbours(value, plugin):
    module, x = layer()[:1], torch.randn(1, 64, 22, 23)
    model = warm(torch.jit.script(module), x)
    assert uses_winograd(module, x)
    assert_accurate(model, module, x)
    for row, column in [(0, 0), (21, 22), (3, 4), (9, 10), (10, 9), (12, 15)]:
        spoiled = x.clone()
        spoiled[0, 5, row, column] = value
        assert_same(model(spoiled), module(spoiled))


@pytest.mark.parametrize("freezes", [False, True])
def test_new_weights_are_seen(freezes, plugin):
    module, x = layer(), torch.randn(1, 64, 24, 24)
    model = warm(torch.jit.freeze(torch.jit.script(module)) if freezes else torch.jit.script(module), x)
    for weight in (module[0].weight, module[0].weight.data):
        weight.mul_(-2)
        assert_accurate(model, module, x)


@pytest.mark.parametrize("freezes", [False, True])
@pytest.mark.parametrize("value", [1, 1 / 576])
def test_a_weight_that_comes_to_count_or_average_gives_exact_zeros(value, freezes, plugin):
    module, mask = nn.Conv2d(64, 64, 3, padding=1, bias=False).eval(), torch.ones(1, 64, 24, 24)
    mask[:, :, 5:14, 6:15] = 0
    model = warm(torch.jit.freeze(torch.jit.script(module)) if freezes else torch.jit.script(module), mask)
    module.weight.fill_(value)
    assert torch.equal(model(mask) == 0, module(mask) == 0)
    with runs_compiled():
        assert torch.equal(model(mask) == 0, module(mask) == 0)


def test_a_weight_that_counts_gives_exact_counts(plugin):
    ones = torch.ones(64, 64, 3, 3)
    ones[0] = 0
    mask = (torch.rand(1, 1, 32, 32) > 0.9).float().repeat(1, 64, 1, 1)
    model = warm(torch.jit.trace(lambda x: F.conv2d(x, ones, padding=1), mask), mask)
    with runs_compiled():
        assert torch.equal(model(mask), F.conv2d(mask, ones, padding=1))
