"""Traffic that would need a plan for each call, if sizes and numbers were not symbols."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torchgraft
from python_tests.checks import assert_same, compile_formulas, counted, runs_compiled, script, warm
from torchgraft._core.jit import reloaded

pytestmark = pytest.mark.usefixtures("plugin")


def check_traffic(compiled, eager, requests, compare=assert_same):
    """Every answer is right. A second round neither compiles nor falls back. Returns the statistics."""
    for request in [requests[0], *requests, *requests]:
        compare(compiled(*request), eager(*request))
    with counted() as risen, runs_compiled():
        for request in requests:
            compare(compiled(*request), eager(*request))
    stats = torchgraft.stats()
    assert risen["plans_compiled"] == 0
    assert stats["plans_compiled"] <= 4 * stats["regions"]
    return stats


def images(channels, sides, count=30):
    choose = random.Random(0).choice
    return [torch.randn(1, channels, choose(sides), choose(sides), dtype=torch.float64) for _ in range(count)]


@pytest.mark.parametrize(
    "formula",
    [
        "F.interpolate(x * y, scale_factor=2.0, mode='bilinear')",
        "F.interpolate(x * y, [x.size(2) + 3, 2 * x.size(3) + 1], mode='bilinear', align_corners=True)",
        "F.interpolate((x * y).float(), scale_factor=3.0)",
        "F.interpolate((x * y).float(), [x.size(3), x.size(2)])",
        "F.max_pool2d(x * y, 3, 2, ceil_mode=True)",
        "F.avg_pool2d(x * y, 3, 2, 1, ceil_mode=True)",
        "(x * y).chunk(2, 2)[1] + 1",
        "(x * y).split([2, x.size(3) - 2], 3)[1] + 1",
        "F.max_pool2d(F.max_pool2d(x * y, 2), 2) + 1",
        "F.adaptive_avg_pool2d((x * y).repeat(1, 1, 2, 2), 2).tanh()",
        "F.adaptive_max_pool2d(x * y, [7, 3]) + 1",
        "F.interpolate(x * y, scale_factor=2.0, mode='bicubic') + 1",
        "(x * y)[:, :, x.size(2) // 3 : -1, : x.size(3) // 2] + 1",
    ],
)
def test_one_region_serves_images_of_every_size(formula):
    requests = [(x, torch.ones(1).double()) for x in images(3, range(4, 40))]
    stats = check_traffic(*compile_formulas(formula), requests)
    assert (stats["regions"], stats["fallback_calls"]) == (1, 0)


@pytest.mark.parametrize(
    "formula",
    [
        "F.interpolate(x * y, scale_factor=1.3).tanh()",
        "(x * y).unsafe_split(3, 2)[-1].tanh()",
        "torch.stack((x * y).unbind(2)).tanh()",
        "(x * y).split(3, 2)[-1].tanh()",
        "x * x.size(2) ** -0.5 + y",
    ],
)
def test_an_operator_that_needs_a_plan_for_each_size_is_left_out(formula):
    check_traffic(*compile_formulas(formula), [(x, torch.ones(1).double()) for x in images(3, range(4, 40))])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.downs = nn.ModuleList(nn.Conv2d(4, 4, 3, padding=1) for _ in range(3))
        self.ups = nn.ModuleList(nn.Conv2d(8, 4, 3, padding=1) for _ in range(3))

    def forward(self, x):
        skips = []
        for down in self.downs:
            skips.append(down(x).relu())
            x = F.max_pool2d(skips[-1], 2)
        for up in self.ups:
            x = up(torch.cat([skips.pop(), F.interpolate(x, scale_factor=2.0, mode="bilinear")], 1))
        return x


@pytest.mark.parametrize("save", [torch.jit.script, lambda net: torch.jit.trace(net, images(4, [24])[0])])
def test_the_skip_connections_of_a_u_net_keep_their_symbols(save):
    net = UNet().double().eval().requires_grad_(False)
    compiled = reloaded(save(net))
    stats = check_traffic(compiled, net, [(x,) for x in images(4, range(8, 80, 8))])
    assert (stats["regions"], stats["fallback_calls"]) == (1, 0)
    with pytest.raises(RuntimeError, match="Sizes of tensors must match"):
        compiled(*images(4, [36], count=1))


def test_float_arguments():
    def f(x: Tensor, temperature: float, slope: float, eps: float):
        return F.layer_norm(F.leaky_relu((x / temperature).softmax(-1) - 0.1, slope), [9], eps=eps) * 2

    x = torch.randn(5, 9).double()
    check_traffic(script(f), f, [(x, 0.5 + i / 7, i / 50, 1e-3 * (i + 1)) for i in range(30)])


def test_slice_bounds_that_are_arguments():
    def f(x: Tensor, start: int, end: int):
        return (x * 2)[start:end].tanh().sum(0) + x[:, :end].sum()

    x, choose = torch.randn(50, 60).double(), random.Random(0).randint
    check_traffic(script(f), f, [(x, choose(0, 20), choose(21, 70)) for _ in range(40)])


def test_a_cache_that_grows_by_one_row_for_each_call():
    def step(q, keys, values):
        keys, values = torch.cat([keys, q], 2), torch.cat([values, q.tanh()], 2)
        return F.scaled_dot_product_attention(q, keys, values), keys, values

    requests = [tuple(torch.randn(1, 2, rows, 16).double() for rows in (1, n, n)) for n in range(1, 60)]
    stats = check_traffic(script(step), step, requests)
    assert (stats["regions"], stats["fallback_calls"]) == (1, 0)


def test_many_regions_keep_their_launch_plans():
    """A launch plan that is made anew for each call would allocate, but the counters cannot show that."""
    lines = [
        "def f(x, total):",
        *["    x = (x * 0.5).tanh() + 1\n    total.add_(x).squeeze_()"] * 300,
        "    return x",
    ]
    compiled = torch.jit.CompilationUnit("\n".join(lines) + "\n").f
    for size in (4, 4, 5, 6):
        compiled(torch.zeros(size), torch.zeros(size))
    total = torch.zeros(7)
    with runs_compiled(regions=300):
        compiled(torch.zeros(7), total)
    want, x = torch.zeros(7), torch.zeros(7)
    for _ in range(300):
        want += (x := (x * 0.5).tanh() + 1)
    assert_same(total, want)


def test_without_strict_new_plans_still_come():
    torchgraft.enable()
    compiled, eager = compile_formulas("(x * y).softmax(-1)")
    warm(compiled, torch.randn(3, 4), torch.ones(1))
    x = torch.randn(5, 6)
    with runs_compiled():
        assert_same(compiled(x, torch.ones(1)), eager(x, torch.ones(1)))
