"""int8 files. Each operator is within one step of PyTorch's, and sums are exact."""

import gc
import io
import os
import random

import pytest
import torch
import torch.ao.nn.intrinsic.quantized as nniq
import torch.ao.nn.quantized as nnq
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

from python_tests.checks import (
    assert_same,
    compile_formulas,
    counted,
    runs_compiled,
    runs_wholly_compiled,
    script,
    warm,
)

pytestmark = pytest.mark.filterwarnings("ignore")
DRAWS = int(os.environ.get("QUANTIZED_DRAWS", "12"))


def assert_within_a_step(got, want, step):
    assert (got.dtype, got.shape, got.stride()) == (want.dtype, want.shape, want.stride())
    assert (got - want).abs().max() <= step * 1.001
    assert (got != want).sum() <= 1 + got.numel() / 20


def loaded(module):
    """Of a class of its own, and so with plans of its own."""
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(module), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


class Between(nn.Module):
    """A quantized layer between floats. Its inputs have 7 bits, so that PyTorch's sums do not saturate."""

    def __init__(self, layer, zero_point):
        super().__init__()
        self.layer, self.zero_point = layer, zero_point

    def forward(self, x):
        x = x.clamp(-self.zero_point * 0.05, (127 - self.zero_point) * 0.05)
        return self.layer(torch.quantize_per_tensor(x, 0.05, self.zero_point, torch.quint8)).dequantize()


def random_weight(rng, sizes):
    weight = torch.randn(sizes) / torch.Size(sizes[1:]).numel() ** 0.5
    if rng.random() < 0.5:
        return torch.quantize_per_tensor(weight, weight.abs().max().item() / 127, 0, torch.qint8)
    scales = weight.flatten(1).abs().amax(1).double() / 127
    return torch.quantize_per_channel(weight, scales, torch.zeros(sizes[0], dtype=torch.long), 0, torch.qint8)


def random_layer(rng):
    """With a function that draws the sizes of an input."""
    dims, inputs, outputs = (
        rng.choice([0, 1, 2, 2, 2, 3]),
        rng.choice([3, 4, 16, 36]),
        rng.choice([1, 5, 16, 43]),
    )
    if dims == 0:
        inputs *= rng.choice([1, 8, 70])
        layer, batch = rng.choice([nnq.Linear, nniq.LinearReLU])(inputs, outputs), rng.choice([1, 2])
        sizes = lambda: [*(rng.randint(1, 20) for _ in range(batch)), inputs]  # noqa: E731
    else:
        kind = getattr(*rng.choice([(nnq, f"Conv{dims}d"), (nniq, f"ConvReLU{dims}d")]))
        groups = rng.choice([1, 1, 1, 2, 24])
        inputs, outputs = (24, 24) if groups == 24 else (inputs * groups, outputs * groups)
        window, stride, dilation = rng.choice([1, 2, 3, 3]), rng.choice([1, 1, 2]), rng.choice([1, 1, 2])
        padding = rng.randrange(window)
        layer = kind(inputs, outputs, window, stride, padding, dilation, groups)
        least = max(1, (window - 1) * dilation + 1 - 2 * padding)
        sides = [least, least, least + 1, *range(5, 13)]
        sizes = lambda: [rng.choice([1, 2]), inputs, *rng.choices(sides, k=dims)]  # noqa: E731
    layer.set_weight_bias(random_weight(rng, layer.weight().shape), rng.choice([None, torch.randn(outputs)]))
    layer.scale, layer.zero_point = 0.03, rng.choice([0, 100, 128])
    return layer, sizes


@pytest.mark.parametrize("seed", range(DRAWS))
def test_linear_layers_and_convolutions(seed, every_isa):
    rng = random.Random(seed)
    layer, sizes = random_layer(rng)
    module = Between(layer, rng.choice([0, 3, 64])).eval()
    model = loaded(module)
    model = warm(torch.jit.freeze(model) if seed % 2 else model, torch.randn(sizes()))
    for _ in range(3):
        x = torch.randn(sizes())
        with runs_wholly_compiled("quantize|empty"):
            got = model(x)
        assert_within_a_step(got, module(x), layer.scale)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("image", [(1,), (1, 1), (1, 5), (5, 1), (3, 1, 4)])
def test_a_convolution_pads_a_side_of_one(image, batch, every_isa):
    layer = getattr(nnq, f"Conv{len(image)}d")(8, 16, 3, padding=1)
    layer.set_weight_bias(random_weight(random.Random(0), layer.weight().shape), None)
    layer.scale, layer.zero_point = 0.03, 128
    module, x = Between(layer, 64).eval(), torch.randn(batch, 8, *image)
    model = warm(loaded(module), x)
    with runs_wholly_compiled("quantize|empty"):
        got = model(x)
    assert_within_a_step(got, module(x), layer.scale)


@pytest.mark.parametrize(
    ("formula", "step"),
    [
        ("torch.ops.quantized.add(A, B, 0.11, 90)", 0.11),
        ("torch.ops.quantized.add_relu(A, B, 0.11, 90)", 0.11),
        ("torch.ops.quantized.mul(A, B[:, :, :1, :1], 0.2, 128)", 0.2),
        ("torch.ops.quantized.cat([A, B], 1, 0.061, 120)", 0.061),
        ("torch.ops.quantized.cat_relu([A, B], 2, 0.061, 120)", 0.061),
        ("torch.ops.quantized.cat([A, B], 1, None, 3)", 0.05),
        ("torch.ops.quantized.cat([A, B], 1, 0.013, None)", 0.013),
        ("torch.cat([A, A.relu()], 0)", 0),
        ("torch.ops.quantized.hardswish(A, 0.02, 20)", 0.02),
        ("torch.ops.quantized.relu6(A)", 0),
        ("torch.ops.quantized.leaky_relu(A, 0.1, False, 0.03, 30)", 0.03),
        ("torch.ops.quantized.sigmoid(A, 0.005, 3)", 0.005),
        ("torch.ops.quantized.relu6(A, True)", 0),
        ("F.hardtanh(A, -1.0, 2.03, True)", 0),
        ("torch._C._nn.upsample_nearest2d(A, [14, 18])", 0),
        ("A.sigmoid()", 1 / 256),
        ("F.hardsigmoid(A)", 1 / 256),
        ("A.tanh()", 1 / 128),
        ("F.max_pool2d(A, 3, 2, 1).relu_()", 0),
        ("F.max_pool2d(A[:, :, :1], 2, 1, 1, 2)", 0),
        ("F.avg_pool2d(A, 3, 1, 1)", 0.05),
        ("F.adaptive_avg_pool2d(A, [1, 1]).flatten(1)", 0.05),
        ("F.adaptive_avg_pool2d(A, [3, 5])", 0.05),
        ("A.mean([2, 3])", 0.05),
        ("A.mean(1, True)", 0.05),
        ("A.mean()", 0.05),
        ("torch._C._nn.upsample_bilinear2d(A, [16, 20], False)", 0.05),
        ("torch._C._nn.upsample_bilinear2d(A, [4, 14], True)", 0.05),
        ("F.interpolate(A, [16, 20], mode='bilinear')", 0.05),
        ("F.interpolate(A, None, 2.0)", 0),
        ("F.pad(A, [0, 1, 2, -1])", 0),
        ("F.pad(A, [1, 2, 2, 0], 'reflect')", 0),
        ("A.view(2, 4, 5, -1).transpose(1, 2).contiguous().chunk(2, 2)[1]", 0),
    ],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_other_operators(formula, step, layout, plugin):
    for name, source in {"A": "x, 0.05, 130", "B": "y, 0.07, 60"}.items():
        formula = formula.replace(name, f"torch.quantize_per_tensor({source}, torch.quint8)")
    compiled, eager = compile_formulas(f"{formula.replace('.view(', '.reshape(')}.dequantize() * 1.0")
    x, y = (3 * torch.randn(2, 20, 7, 9).contiguous(memory_format=layout) for _ in "xy")
    warm(compiled, x, y)
    with runs_wholly_compiled("quantize|empty"):
        got = compiled(x, y)[0]
    assert_within_a_step(got, eager(x, y)[0], step)


def random_normalization(rng):
    """With a function that draws the sizes of an input."""
    dims, channels = rng.choice([0, 0, 2, 2, 3]), rng.choice([1, 5, 16, 43])
    if dims == 0:
        row = rng.choice([[channels + 8], [3, channels + 2]])
        affine = (nn.Parameter(torch.randn(row)) for _ in "wb")
        layer = nnq.LayerNorm(row, *affine, torch.tensor(0.03), torch.tensor(128))
        return layer, lambda: [rng.randint(1, 5), rng.randint(1, 20), *row]
    layer = getattr(*rng.choice([(nnq, f"BatchNorm{dims}d"), (nniq, f"BNReLU{dims}d")]))(channels)
    for values in (layer.weight.data, layer.bias.data, layer.running_mean):
        values.normal_()
    layer.running_var.uniform_(0.1, 2)
    layer.scale, layer.zero_point = torch.tensor(0.03), torch.tensor(rng.choice([0, 100, 128]))
    return layer, lambda: [rng.choice([1, 2]), channels, *(rng.randint(1, 12) for _ in range(dims))]


@pytest.mark.parametrize("seed", range(DRAWS))
def test_normalizations(seed, plugin):
    rng = random.Random(seed)
    layer, sizes = random_normalization(rng)
    module = Between(layer, rng.choice([32, 64])).eval().requires_grad_(False)
    model = warm(torch.jit.freeze(loaded(module)), torch.randn(sizes()))
    for _ in range(3):
        x = torch.randn(sizes())
        with runs_wholly_compiled("quantize|empty"):
            got = model(x)
        assert_within_a_step(got, module(x), 0.03)


def test_sums_of_full_bytes_are_exact(every_isa):
    layer = nnq.Linear(512, 16, bias_=False)
    layer.set_weight_bias(torch.quantize_per_tensor(torch.full((16, 512), 127.0), 1.0, 0, torch.qint8), None)
    layer.scale, layer.zero_point = 2.0**16, 0
    module = nn.Sequential(nnq.Quantize(1.0, 0, torch.quint8), layer, nnq.DeQuantize())
    x = torch.full((3, 512), 255.0)
    model = warm(loaded(module), x)
    with runs_compiled():
        assert model(x).unique().item() == round(255 * 127 * 512 / 2**16) * 2**16


def dynamic(module, per_channel=False):
    config = quantization.per_channel_dynamic_qconfig if per_channel else quantization.default_dynamic_qconfig
    return quantization.quantize_dynamic(module.eval(), dict.fromkeys([nn.Linear, nn.LSTM, nn.GRU], config))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("sizes", [(64, 48), (36, 7), (33, 20), (2100, 1)])
def test_dynamic_quantization_takes_each_calls_range(sizes, per_channel, every_isa):
    module = dynamic(nn.Sequential(nn.Linear(*sizes)), per_channel)
    x = torch.randn(5, sizes[0])
    model = warm(loaded(module), x)
    largest = module[0].weight().dequantize().abs().max()
    for one in (x, x.abs() * 100, -x.abs(), x * 1e-4, x * 0, x[:1], torch.randn(2, 9, sizes[0])):
        with runs_wholly_compiled("quantize|empty"):
            got = model(one)
        want = module(one)
        step = (one.max().clamp(min=0) - one.min().clamp(max=0)) / 127
        assert got.stride() == want.stride()
        assert (got - want).abs().max() <= step * largest + 1e-6
        assert (got - want).abs().median() <= 1e-6 * want.abs().max()


@pytest.mark.parametrize("freezes", [False, True])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_dynamic_recurrent_layers(kind, freezes, plugin):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = kind(12, 20, num_layers=2, bidirectional=True, batch_first=True)

        def forward(self, x):
            return self.layers(x)[0] * 2

    module = dynamic(Model())
    model = warm(torch.jit.freeze(loaded(module)) if freezes else loaded(module), torch.randn(2, 5, 12))
    for sizes in [(2, 5), (1, 9), (3, 1), (4, 7)]:
        x = torch.randn(*sizes, 12)
        with runs_wholly_compiled("quantize|sigmoid"):
            got = model(x)
        assert got.stride() == module(x).stride()
        # A state that rounds to the next step moves what follows by a weight's share of that step.
        assert (got - module(x)).abs().max() <= 2 / 127 * 2 / 20**0.5


def test_dynamic_quantization_of_nan_is_pytorchs(plugin):
    module, x = dynamic(nn.Sequential(nn.Linear(16, 8))), torch.randn(3, 16)
    with runs_compiled():
        model = warm(loaded(module), x)
    x[1, 2] = torch.nan
    assert_same(model(x), module(x))


def test_new_weights_and_biases_are_seen(plugin):
    module, x = dynamic(nn.Sequential(nn.Linear(16, 8))), torch.randn(3, 16)
    model = warm(loaded(module), x)
    packed = getattr(model, "0")._packed_params
    for seed in range(3):
        weight, bias = random_weight(random.Random(seed), (8, 16)), torch.randn(8)
        packed.set_weight_bias(weight, bias)
        module[0].set_weight_bias(weight, bias)
        gc.collect()
        for _ in range(2):
            with runs_compiled():
                assert_same(model(x), module(x))
            bias.add_(1)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.quantize, self.dequantize = quantization.QuantStub(), quantization.DeQuantStub()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2))
        self.block = nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1, groups=16), nn.Conv2d(16, 16, 3, 1, 1))
        self.skip, self.head = nnq.FloatFunctional(), nn.Linear(16, 10)

    def forward(self, x):
        x = self.stem(self.quantize(x))
        x = self.skip.add_relu(self.block(x), x)
        return self.dequantize(self.head(F.adaptive_avg_pool2d(x, (1, 1)).flatten(1))) + 1


@pytest.mark.parametrize("freezes", [False, True])
def test_a_saved_network_is_one_region(freezes, plugin):
    module, x = Residual().eval(), torch.randn(2, 3, 24, 24)
    module.qconfig = quantization.get_default_qconfig("x86")
    quantization.prepare(module, inplace=True)(x)
    module = quantization.convert(module)
    model = loaded(module)
    model = warm(torch.jit.freeze(model) if freezes else model, x)
    with runs_wholly_compiled("quantize|pool"):
        got = model(x)
    assert (got - module(x)).abs().max() <= 1.001 * module.head.scale


@pytest.mark.parametrize("form", ["traced", "scripted", "frozen"])
def test_a_network_that_fx_has_quantized(form, plugin):
    """SiLU stays in float32, and the scale after it is read from a tensor."""
    layers = nn.Conv2d(3, 16, 3), nn.ReLU6(True), nn.Conv2d(16, 16, 1), nn.Hardswish(), nn.Conv2d(16, 8, 3)
    x = torch.randn(2, 3, 12, 12)
    mapping = quantization.get_default_qconfig_mapping("x86")
    module = nn.Sequential(*layers, nn.SiLU(True), nn.Conv2d(8, 8, 1)).eval()
    module = quantize_fx.prepare_fx(module, mapping, (x,))
    module(x)
    module = quantize_fx.convert_fx(module)
    model = torch.jit.trace(module, x) if form == "traced" else loaded(module).eval()
    model = warm(torch.jit.freeze(model) if form == "frozen" else model, x)
    with runs_wholly_compiled("quantize|silu"):
        got = model(x)
    assert (got - module(x)).abs().max() <= 1.001 * module.get_submodule("6").scale


@pytest.mark.parametrize("is_rare", [False, True])
def test_a_scale_is_read_after_the_writes_to_it(is_rare, plugin):
    def f(x, scale, zero_point, grows: bool):
        y = x.tanh()
        if grows:
            scale.mul_(2)
        return torch.quantize_per_tensor(y, scale, zero_point, torch.quint8).dequantize() + 1

    x, zero_point = torch.randn(4, 5), torch.tensor(100)
    function = warm(script(f), x, torch.tensor(0.01), zero_point, not is_rare)
    for scale, grows in [(0.05, False), (0.05, True), (0.1, True)]:
        with counted() as risen:
            got = function(x, torch.tensor(scale), zero_point, grows)
        assert risen["compiled_calls"] > 0
        assert_same(got, f(x, torch.tensor(scale), zero_point, grows))


def test_nearest_upsampling_by_a_fraction_picks_pytorchs_pixels(plugin):
    compiled, eager = compile_formulas(
        "F.interpolate(torch.quantize_per_tensor(x, 1.0, 0, torch.quint8), None, 2.1).dequantize() * 2"
    )
    x = torch.arange(16.0).view(1, 1, 4, 4)
    assert_same(warm(compiled, x, x)(x, x), eager(x, x))


def test_an_empty_batch_costs_later_calls_nothing(plugin):
    module = Between(nnq.Conv2d(4, 8, 3), 64).eval()
    x = torch.randn(2, 4, 9, 9)
    model = warm(loaded(module), x)
    assert_same(model(x[:0]), module(x[:0]))
    with runs_wholly_compiled("quantize|empty"):
        model(x)


def test_a_quantized_tensor_that_leaves_stays_with_pytorch(plugin):
    compiled, eager = compile_formulas(
        "torch.quantize_per_tensor(x.exp(), 0.1, 3, torch.quint8).relu(); x + y"
    )
    x = torch.randn(4, 5)
    warm(compiled, x, x)
    with counted() as risen:
        got = compiled(x, x)
    assert risen["compiled_calls"] > 0
    assert torch.equal(got[0].int_repr(), eager(x, x)[0].int_repr())
