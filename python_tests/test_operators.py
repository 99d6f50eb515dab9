"""The composite operators against eager. Each line must become a single region."""

from contextlib import nullcontext

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.operator_cases import OPERANDS
from benchmarks.operators import REGISTERED
from python_tests.checks import assert_same, compile_formulas, last_operators, runs_compiled, warm

# x and y have sizes [3, 4, 6, 10].
FORMULAS = """
x.sum(); x.sum(1); x.sum([0, 2], True); x.sum(-1); (x > 0).sum(2); x.sum(0, dtype=torch.float64)
x.mean(); x.mean([2, 3]); x.amax(1); x.amin([0, -1]); x.max(); x.min(); x.max(2)[0]; x.min(-1, True)[0]
(x > 1).any(); (x > 1).any(1); (x > -1).all(); (x > -1).all(-1); x.long().amax(-1); x.int().amin(0)
x.var(); x.var(1); x.var([1, 2], False, True); x.std(-1); x.std(); torch.var(x, 2, correction=2)
torch.norm(x); torch.norm(x, 1, 1); torch.norm(x, 2, -1); F.normalize(x); x.logsumexp([1, 3])
torch.linalg.vector_norm(x, float('inf'), [0]); torch.linalg.vector_norm(x, -float('inf'), [2], True)
x.softmax(-1); x.softmax(0); x.log_softmax(1); F.softmax(x, 2, dtype=torch.float64); x[0, 0, 0, 0].softmax(0)
F.layer_norm(x, [10]); F.layer_norm(x, [6, 10], y[0, 0], y[1, 1]); F.layer_norm(x, [10], None, y[0, 0, 0])
torch.rms_norm(x, [10]); torch.rms_norm(x, [6, 10], y[0, 0], 1e-3)
F.group_norm(x, 2); F.group_norm(x, 4, y[0, :, 0, 0], y[1, :, 0, 0]); F.group_norm(x[:, :, 0], 1)
F.instance_norm(x); F.instance_norm(x, None, None, y[0, :, 0, 0], y[1, :, 0, 0])
F.batch_norm(x, y[0, :, 0, 0], y[1, :, 0, 0].exp(), y[2, :, 0, 0], y[2, :, 1, 0])
F.batch_norm(x[:, :, 0, 0], y[0, :, 0, 0], y[1, :, 0, 0].exp())
F.prelu(x, y[0, :, 0, 0]); F.prelu(x, y[0, :1, 0, 0]); F.glu(x, 1); F.celu(x, 0.5); F.logsigmoid(x)
F.threshold(x, 0.1, 7.0); F.hardshrink(x); F.softshrink(x, 0.3); F.softsign(x); F.tanhshrink(x)
F.mse_loss(x, y); F.l1_loss(x, y, reduction='sum'); F.smooth_l1_loss(x, y, reduction='none', beta=0.5)
F.huber_loss(x, y, delta=2.0); F.huber_loss(x, y, delta=float('inf')); F.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction='none')
F.binary_cross_entropy_with_logits(x, y.sigmoid(), y.abs(), pos_weight=y[0, 0, 0].exp())
torch.baddbmm(x[0, :, :, :6], x[1], y[0].transpose(1, 2), beta=0.5, alpha=0.25)
torch.einsum('bhid,bhjd->bhij', [x, y]); torch.einsum('...ij,...kj', [x, y]); torch.einsum('abcd,d->ca', [x, y[0, 0, 0]])
torch.einsum('i, j', [x[0, 0, 0], y[0, 0, :, 0]]); torch.einsum('abcd,abcd->b', [x, y]) / 100
torch.einsum('abcd->ca', [x]); torch.einsum('abbd->db', [x[:, :, :4]]) * 2 + torch.einsum('ii', [x[0, 0, :, :6]])
torch.einsum('abcd,abd,ac->bc', [x, y[:, :, 0], y[:, 0, :, 0]]) / 10; torch.einsum('...d,...d,d', [x, y[:1, :, :1], y[0, 0, 0, :1]])
torch.ops.aten.einsum('aab,bc,cd,d->a', [x[0, :, :4], y[0, 0].t(), x[1, 1], y[1, 1, 1]], path=[3, 2, 0, 1, 0, 1]) / 100
torch.cdist(x, y); torch.cdist(x, y[0, :1], 1.0); torch.cdist(x[0, 0], y, float('inf')); torch.cdist(x.flatten(0, 2), y[0, 0])
F.adaptive_avg_pool2d(x, [4, 7]); F.adaptive_avg_pool1d(x[0], 23); F.adaptive_avg_pool3d(x, [3, 2, 4]); F.adaptive_avg_pool2d(x, [1, 3])
F.adaptive_max_pool2d(x, [4, 7]); F.adaptive_max_pool1d(x[0], 23); F.adaptive_max_pool3d(x, [3, 2, 4])
F.interpolate(x, [9, 10], mode='bicubic'); F.interpolate(x, [1, 4], mode='bicubic', align_corners=True); torch._C._nn.upsample_bicubic2d(x, None, False, [1.7, 0.75])
F.grid_sample(x[:, :1], y[..., :2], align_corners=False); F.grid_sample(x, y[..., :2], 'nearest', 'border', True); torch.grid_sampler_2d(x.repeat(1, 4, 1, 1), y[..., 1:3], 0, 1, True)
x.unsafe_chunk(3, -1)[2] * 2; x.unsafe_split(4, 2)[1] * 2; x.unsafe_split_with_sizes([1, 3], 1)[1] * 2
torch.stack(torch.meshgrid([x[0, 0, 0], y[0, 0, :, 0], y[0, 0, 0, 0]], indexing='xy')) * 2; torch.meshgrid([x[0, 0, 0], y[:, 0, 0, 0]], indexing='ij')[1] + 1
x.index_add(1, (y[0, :, 0, 0] > 0).long(), y); x.index_copy(0, torch.arange(2, -1, -1), y); x.index_fill(2, (y[0, 0, 0] > 0).long(), 3.0); x.index_put([(y[:, 0, 0, 0] > 0).long()], y, True)
x.scatter(1, (y > 0).long(), 2.0); x.scatter_add(3, (y > 0).long(), y); x.scatter_reduce(2, (y > 0).long(), y, 'amax')
x.cumsum(2); x.argmax(1); x.argmin(); x.max(3)[1]; x.min(0, True)[1]; x.flip([1, 3]) * 2; x.roll([1, -2], [0, 2]) * 2; F.one_hot((y > 0).long(), 3) * 2
F.conv_transpose1d(x[0], y[0].transpose(0, 1), None, 2) / 10; F.conv_transpose2d(x, y[:, :, :3, :2].transpose(0, 1), None, 2, 1); F.conv_transpose3d(x[None].contiguous(), y[:, None, :2, :2, :2].contiguous(), None, 2)
F.scaled_dot_product_attention(x, y, y); F.scaled_dot_product_attention(x, y[:, :, :5], x[:, :, 1:], is_causal=True)
F.scaled_dot_product_attention(x, y, y, y[:, :1, :, :6] > 1, scale=0.5); F.scaled_dot_product_attention(x[0], y[0], y[1], y[0, 0, :, :6])
F.scaled_dot_product_attention(x, y[:, :2], y[:, 2:], enable_gqa=True)
torch.tensordot(x, y, [[3, 0], [3, 0]]); torch.tensordot(x[0, 0], y[0, 0], 2) / 10; torch.tensordot(x[0, 0], y[0, 0, 0], 0)
torch.cross(x, y, 0); torch.linalg.cross(x[..., :3], y[:1, :, :1, 1:4]); torch._weight_norm(x, y[:, :1, :1, :1], 0); torch._weight_norm(x, y[:1, :1, :1], 3)
F.pixel_shuffle(x, 2) * 2; F.pixel_unshuffle(x, 2) * 2; F.pixel_shuffle(x[0] + 1, 2); F.pad(x * 2, [3, 0, 1, 5], 'reflect'); F.pad(x, [10, 1, 2, 2], 'circular') + 1
torch.rnn_tanh_cell(x[0, 0], y[0, 0, :, :6], y[1, 0], y[2, 0, :, :6]); torch.rnn_relu_cell(x[0, 0], y[0, 0, :, :6], y[1, 0], y[2, 0, :, :6], y[0, 0, :, 0])
torch.gru_cell(x[0, 0], y[0, 0, :, :2], y[1, 0], y[2, 0, :, :2], y[0, 0, :, 0], None)
torch.stack([x, y]) * 2; torch.stack([x, y.double()], -1) * 2; x.repeat(2, 1, 1, 3, 1); x.tril(1); (x > 0).triu(-2)
x.split(4, -1)[2] * 2; x.split([1, 3], 1)[1] * 2; x.chunk(x.size(0), 2)[-1] * 2; x.unbind(1)[3] * 2
F.pad(x, [1, 2]); F.pad(x, [0, -3, -1, 2, 0, 0, 1, 0], value=1.5); F.pad(x, [0, 0]) * 2
x + torch.zeros(10); torch.ones_like(x) * y; x.new_full([2, 3], 2.5); torch.full([4], 7) * 2; x.new_zeros([]) + 1
x + torch.arange(x.size(-1)); torch.arange(1, 2, 0.1) * y; torch.zeros_like(x, dtype=torch.bool) | (y > 0)
x.index_select(2, (y[0, 0, 0] > 0).long() * 5); x.gather(1, (y[:2, :, 1:] > 0).long() * 3)
x[:, (y[0, 0] > 0).long(), -(y[0, 0, 0] > 0).long()]; x[(y[0, 0, 0] > 0).long(), :, (y[0, 0, :, :1] > 0).long()]
""".strip().splitlines()

LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "double": torch.Tensor.double,
}


def check(formulas, x, y):
    compiled, eager = compile_formulas(formulas)
    warm(compiled, x, y)
    assert set(last_operators()) <= {"Region", "TupleConstruct", "Uninitialized"}
    with runs_compiled(regions=1):
        assert_same(compiled(x, y), eager(x, y))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("formulas", FORMULAS)
def test_operators_match_eager(formulas, layout, plugin):
    check(formulas, *(LAYOUTS[layout](torch.randn(3, 4, 6, 10)) for _ in range(2)))


@pytest.mark.parametrize(
    "sizes",
    [(1, 1), (3, 2), (2, 17), (70, 3), (5, 64), (300, 129), (2, 70_001), (40_000, 5), (9001, 70), (0, 4)],
)
def test_reductions_of_any_size(sizes, every_isa):
    x, y = torch.randint(-9, 10, sizes).float(), torch.randn(sizes)
    check("x.sum(); x.sum(0); x.t().sum(0); x.long().sum(1); (x * 2).mean(1)", x, y)
    if x.numel() > 0:
        y[-1, -1] = torch.nan
        check("y.amax(1); y.amin(0); y.softmax(1); F.layer_norm(x, [x.size(1)])", x, y)


def test_a_deviation_may_be_too_large_or_too_small_to_square(plugin):
    check("(x * 1e25).std(1); (x * 1e-25).std(0) * 1e25", torch.randn(3, 9), torch.ones(1))


def test_the_norm_of_a_lone_element_does_not_square_it(plugin):
    check("torch.norm(x * 1e25, 2, 0); torch.norm(y * 1e-25) * 1e25", torch.randn(1, 9), torch.ones(()))


@pytest.mark.parametrize("sizes", [(4, 5), (16, 16), (7, 130), (67, 33), (3, 70, 129)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32])
def test_operands_of_opposite_layouts(sizes, dtype, every_isa):
    x, y = (9 * torch.randn(sizes)).to(dtype), (9 * torch.randn(sizes)).to(dtype).mT.contiguous().mT
    check("x + y; y - x * 2; (y + 1).contiguous(); x * y.double() * y[:1]", x, y)


@pytest.mark.parametrize("queries", [1, 5])
@pytest.mark.parametrize("groups", [1, 2, 6])
def test_heads_that_share_their_keys(queries, groups, plugin):
    formulas = """F.scaled_dot_product_attention(x, y, y * 2, enable_gqa=True); \
        F.scaled_dot_product_attention(x, y, y, is_causal=True, enable_gqa=True); \
        F.scaled_dot_product_attention(x, y, y, x[:, :, :, :9], enable_gqa=True)"""
    check(formulas, torch.randn(2, 6, queries, 16), torch.randn(2, groups, 9, 16))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sines_of_wide_angles(dtype, every_isa):
    check("(x * y).sin(); (x * y).cos()", torch.randn(500, dtype=dtype), 10.0 ** torch.arange(10.0)[:, None])


@pytest.mark.parametrize(
    ("formula", "sizes", "name"),
    [
        ("x.tril() * 2", [(3, 5000), (1,)], "tril"),
        ("x.triu(-1) * 2", [(5000, 3), (1,)], "triu"),
        ("torch.grid_sampler(x, y, 0, 0, True) * 2", [(1, 3, 9, 9), (1, 5, 5, 2)], "grid_sampler"),
        ("(x @ y) * 2", [(1, 40_000), (40_000, 5)], "matmul"),
    ],
)
def test_a_shape_at_which_aten_is_faster_stays_with_it(formula, sizes, name, plugin):
    compiled, eager = compile_formulas(formula)
    x, y = map(torch.randn, sizes)
    with runs_compiled():
        assert_same(warm(compiled, x, y)(x, y), eager(x, y))
    assert name in last_operators()


def test_long_causal_attention_stays_with_aten(plugin):
    compiled, eager = compile_formulas("F.scaled_dot_product_attention(x * 2, y, y, is_causal=True)")
    x = torch.randn(1, 1, 1000, 8)
    with runs_compiled():
        assert_same(warm(compiled, x, x)(x, x), eager(x, x))
    assert "scaled_dot_product_attention" in last_operators()


@pytest.mark.parametrize(
    "formula",
    [
        "F.instance_norm(x * 0 + 1, eps=0.0)",
        "F.instance_norm(x * 0 + 1, eps=1e-50)",
        "F.scaled_dot_product_attention(x, y, y, is_causal=True, scale=1e-50)",
        "torch.addmm(x[0, 0, 0, :1], x[0, 0, :, :0], y[0, 0, :0], alpha=float('inf'))",
        "F.scaled_dot_product_attention(x, y, y, is_causal=True, scale=0.0)",
        "F.scaled_dot_product_attention(x, y, y, is_causal=True, scale=-0.5)",
    ],
)
def test_options_for_which_aten_departs_from_the_formula(formula, plugin):
    compiled, eager = compile_formulas(f"{formula}; x * y + 1")
    x, y = torch.randn(2, 2, 4, 8), torch.randn(2, 2, 4, 8)
    with runs_compiled():
        assert_same(warm(compiled, x, y)(x, y), eager(x, y))


@pytest.mark.parametrize("cause", ["a switch", "a parameter"])
def test_attention_has_the_strides_of_the_kernel_that_aten_picks(cause, plugin):
    compiled, eager = compile_formulas("F.scaled_dot_product_attention(x, x, x, y)")
    x, y = torch.randn(2, 5, 3, 8).transpose(1, 2), torch.randn(5, 5)
    with torch.no_grad(), runs_compiled():
        assert_same(warm(compiled, x, y)(x, y), eager(x, y))
        y.requires_grad_(cause == "a parameter")
        with sdpa_kernel(SDPBackend.MATH) if cause == "a switch" else nullcontext():
            assert_same(compiled(x, y), eager(x, y))


def test_long_sums_are_accurate(every_isa):
    x = torch.full((3, 1_000_003), 0.1)
    compiled, eager = compile_formulas("x.sum(); x.sum(1); x.t().mean(0)")
    with runs_compiled():
        assert_same(warm(compiled, x, x)(x, x), [part.float() for part in eager(x.double(), x)])


@pytest.mark.parametrize("sizes", [(2, 3, 301, 24), (1, 1, 710, 16), (40, 6, 33, 8)])
def test_attention_in_tiles(sizes, every_isa):
    formulas = (
        "F.scaled_dot_product_attention(x, y, y, is_causal=True); (x @ y.transpose(2, 3) / 8).softmax(-1) @ x"
    )
    check(formulas, torch.randn(sizes), torch.randn(sizes))


def test_bags_of_empty_rows_stay_with_aten(plugin):
    compiled, eager = compile_formulas("F.embedding_bag(y, x * 2, y[:1], mode='sum')")
    x, y = torch.ones(2, 0), torch.zeros(3, dtype=torch.int64)
    with runs_compiled():
        assert_same(warm(compiled, x, y)(x, y), eager(x, y))
    assert "embedding_bag" in last_operators()


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("offsets", [[0], [0, 0, 3, 3, 4, 9], [0, 1, 2]])
@pytest.mark.parametrize("width", [1, 37])
def test_embedding_bag(mode, offsets, width, every_isa):
    bags = f"F.embedding_bag(y[:9], x, y[9:], mode='{mode}'); F.embedding_bag(y[:9].view(3, 3), x, mode='{mode}')"
    weighted = "F.embedding_bag(y[:9], x, torch.cat([y[9:], y[9:10] + 9]), per_sample_weights=x[:9, 0], mode='sum', include_last_offset=True)"
    check(
        f"{bags}; {weighted}",
        torch.randn(20, width),
        torch.cat([torch.randint(20, (9,)), torch.tensor(offsets)]),
    )


@pytest.mark.parametrize("offsets", [[1, 2], [0, 10]])
def test_bad_offsets_raise_pytorchs_error(offsets, plugin):
    compiled, _ = compile_formulas("F.embedding_bag(y[:9], x, y[9:], mode='sum')")
    x, y = torch.randn(20, 4), torch.zeros(11, dtype=torch.int64)
    with runs_compiled():
        warm(compiled, x, y)
    y[9:] = torch.tensor(offsets)
    with pytest.raises(RuntimeError, match="offsets"):
        compiled(x, y)


def test_the_benchmark_has_a_call_of_every_operator():
    assert sorted(OPERANDS) == REGISTERED
