"""Operators that read an image between its pixels, or in windows of several lengths."""

import pytest
import torch

import torchgraft
from python_tests.checks import assert_same, compile_formulas, runs_compiled, runs_wholly_compiled, warm

GRID_OPTIONS = [(mode, padding, aligns) for mode in (0, 1) for padding in (0, 1) for aligns in (False, True)]
RESAMPLINGS = """
F.interpolate(x, scale_factor=2.0, mode='bicubic')
F.interpolate(x, y.shape[1:3], mode='bicubic', align_corners=True)
F.interpolate(x, [x.size(2), 5], mode='bicubic'); F.interpolate(x, [2, 3], mode='bicubic')
F.adaptive_avg_pool2d(x, [7, 3]); F.adaptive_avg_pool1d(x[0], 50); F.adaptive_avg_pool3d(x, [2, 1, 4])
F.adaptive_max_pool2d(x, [7, 3]); F.adaptive_max_pool1d(x[0], 50); F.adaptive_max_pool3d(x, [2, 1, 4])
F.adaptive_avg_pool2d(x, y.shape[1:3]); F.adaptive_max_pool2d(x, [x.size(2), y.size(1)])
F.grid_sample(x, y, align_corners=False); F.grid_sample(x, y, 'nearest', 'border', True)
""".strip().splitlines()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("formulas", RESAMPLINGS)
def test_few_plans_serve_every_size(formulas, layout, plugin):
    compiled, eager = compile_formulas(formulas)
    for call, (height, width) in enumerate([(9, 11), (9, 11), (13, 6), (21, 40), (4, 33), (14, 12), (35, 8)]):
        x = torch.randn(2, 17, height, width).double().contiguous(memory_format=layout)
        x[0, 0, 2, 3] = torch.nan
        y = torch.randn(2, width + 1, height + 4, 2).double()
        if call == 0:
            compiled(x, y)
            continue
        with runs_wholly_compiled("upsample|pool|grid"):
            got = compiled(x, y)
        assert_same(got, eager(x, y))
    assert torchgraft.stats()["plans_compiled"] <= 4


@pytest.mark.parametrize(
    ("channels", "dtype"), [(1, torch.float32), (16, torch.float64), (19, torch.float32)]
)
@pytest.mark.parametrize("options", GRID_OPTIONS)
def test_points_on_edges_far_outside_and_not_finite(options, channels, dtype, every_isa):
    compiled, eager = compile_formulas(f"torch.grid_sampler(x, y, {', '.join(map(str, options))})")
    special = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e9, -3e9, 1e30])
    points = torch.cat([torch.arange(-12, 13) / 8, special])
    x, y = (
        torch.randn(1, channels, 4, 9, dtype=dtype),
        torch.cartesian_prod(points, points).to(dtype)[None, None],
    )
    x[0, 0, 0, 0], x[0, -1, -1, -1] = torch.inf, torch.nan
    with runs_compiled():
        assert_same(warm(compiled, x, y)(x, y), eager(x, y))


@pytest.mark.parametrize("recomputes", [True, False])
def test_bicubic_scale_is_the_factor_unless_that_is_recomputed(recomputes, every_isa):
    compiled, eager = compile_formulas(
        f"F.interpolate(x, scale_factor=[1.05, 2.3], mode='bicubic', recompute_scale_factor={recomputes})"
    )
    x = torch.randn(1, 2, 9, 301)
    with runs_compiled():
        assert_same(warm(compiled, x, x)(x, x), eager(x, x))
