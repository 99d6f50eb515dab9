"""A call of each operator in the registry, at random sizes and layouts."""

import math
import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


class Draw:
    """Makes the operands of one call. The methods that make a tensor return its name."""

    def __init__(self, seed: str) -> None:
        self.rng = random.Random(seed)
        self.tensors: dict[str, Tensor] = {}
        self.shape = self.sizes(self.pick(1, 2, 2, 3, 3, 4))
        self.dim = self.rng.randrange(len(self.shape))
        self.m, self.n, self.k = (self.size(1, 512) for _ in range(3))
        self.batch, self.channels, self.window = (
            self.pick(1, 1, 2, 4),
            self.size(2, 128),
            self.pick(2, 3, 3, 5),
        )

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def size(self, low: int, high: int) -> int:
        return round(math.exp(self.rng.uniform(math.log(low), math.log(high))))

    def sizes(self, rank: int, most: int = 1_000_000, least: int = 2) -> list[int]:
        """Their product is between a thousandth of `most` and about `most`."""
        shares, total = [self.rng.uniform(0.1, 1) for _ in range(rank)], self.size(max(most // 1000, 1), most)
        return [max(least, round(total ** (share / sum(shares)))) for share in shares]

    def named(self, tensor: Tensor) -> str:
        name = f"t{len(self.tensors)}"
        self.tensors[name] = tensor
        return name

    def weight(self, *shape: int) -> str:
        return self.named(torch.randn(shape) / math.sqrt(math.prod(shape[1:])))

    def tensor(self, shape: Sequence[int], values: Callable[[Tensor], Tensor] = lambda x: x) -> str:
        """Contiguous, with its dimensions in another order, or a part of longer rows."""
        layout, order = (
            self.pick("dense", "dense", "dense", "permuted", "permuted", "part"),
            [*range(len(shape))],
        )
        if layout == "permuted":
            self.rng.shuffle(order)
        stored = [shape[dim] for dim in order]
        data = values(torch.randn(*stored[:-1], stored[-1] + 3 * (layout == "part")))
        return self.named(data[..., : stored[-1]].permute([order.index(dim) for dim in range(len(shape))]))

    def x(self, rank: int | None = None) -> str:
        if rank is not None:
            self.shape, self.dim = self.sizes(rank), self.rng.randrange(rank)
        return self.tensor(self.shape)

    def y(self, values: Callable[[Tensor], Tensor] = lambda x: x) -> str:
        """It broadcasts to x."""
        return self.tensor(self.pick(self.shape, self.shape, self.shape[-1:], [*self.shape[:-1], 1]), values)

    def positive(self) -> str:
        return self.tensor(self.shape, lambda x: x.abs() + 0.1)

    def small(self) -> str:
        return self.tensor(self.shape, torch.tanh)

    def mask(self) -> str:
        return self.tensor(self.shape, lambda x: x > 0)

    def integers(self) -> str:
        return self.tensor(self.shape, lambda x: (x * 100).long())

    def indices(self, limit: int, *shape: int) -> str:
        return self.named(torch.randint(limit, shape))

    def signal(self, dims: int, multiple: int = 1) -> str:
        """(batch, channels, ...), with its channels first or last."""
        lengths = self.sizes(dims, 1_000_000 // (self.batch * self.channels), least=6)
        self.shape = [self.batch, self.channels, *(length // multiple * multiple for length in lengths)]
        x = torch.randn(self.shape)
        return self.named(
            x.contiguous(memory_format=torch.channels_last) if dims == 2 and self.pick(0, 1) else x
        )

    def per_channel(self, count: int) -> str:
        return ", ".join(self.named(torch.rand(self.channels) + 0.5) for _ in range(count))


Operands = Callable[[Draw], str]


def convolution(draw: Draw, dims: int, padding: str = "") -> str:
    x, length = draw.signal(dims), draw.pick(1, 3, 3, 5)
    groups = draw.pick(1, 1, 1, draw.channels)
    outputs = draw.size(1, 128) if groups == 1 else groups
    weights = f"{draw.weight(outputs, draw.channels // groups, *[length] * dims)}, {draw.weight(outputs)}"
    steps = f"[1], {padding}" if padding else f"{[draw.pick(1, 1, 2)] * dims}, {[length // 2] * dims}"
    return f"{x}, {weights}, {steps}, {[1] * dims}, {groups}"


def transposed_convolution(draw: Draw, dims: int) -> str:
    x, outputs = draw.signal(dims), draw.size(1, 128 >> dims)
    length, stride = draw.pick((2, 2), (3, 2), (4, 2), (3, 1))
    weights = f"{draw.weight(draw.channels, outputs, *[length] * dims)}, {draw.weight(outputs)}"
    return f"{x}, {weights}, {[stride] * dims}, {[(length - 1) // 2] * dims}"


def layers(draw: Draw, gates: int) -> str:
    steps, batch, inputs, width = draw.size(1, 200), draw.size(1, 32), draw.size(1, 256), draw.size(8, 256)
    directions, rows = draw.pick(1, 2), gates * width
    x, state = draw.tensor([steps, batch, inputs]), draw.named(torch.randn(directions, batch, width))
    shapes = [(rows, inputs), (rows, width), (rows,), (rows,)] * directions
    weights = ", ".join(draw.named(torch.randn(shape) / math.sqrt(2 * shape[-1])) for shape in shapes)
    states = f"[{state}, {state}]" if gates == 4 else state
    return f"{x}, {states}, [{weights}], True, 1, 0.0, False, {directions == 2}, False"


def slices(draw: Draw) -> str:
    """With no index twice, for a copy."""
    x, count = draw.x(), draw.size(1, draw.shape[draw.dim])
    shape = [count if dim == draw.dim else size for dim, size in enumerate(draw.shape)]
    return (
        f"{x}, {draw.dim}, {draw.named(torch.randperm(draw.shape[draw.dim])[:count])}, {draw.tensor(shape)}"
    )


def scattered(draw: Draw) -> str:
    return f"{draw.x()}, {draw.dim}, {draw.indices(draw.shape[draw.dim], *draw.shape)}, {draw.x()}"


def general_convolution(draw: Draw) -> str:
    return ", False, [0, 0], ".join(convolution(draw, 2).rsplit(", ", 1))


def attention(draw: Draw) -> str:
    heads, depth = draw.size(1, 12), draw.pick(16, 32, 64, 80)
    tensors = (draw.named(torch.randn(1, heads, length, depth)) for length in (draw.m, draw.n, draw.n))
    return f"{', '.join(tensors)}, is_causal={draw.pick(False, True)}"


def attention_layer(draw: Draw, inputs: int) -> str:
    width = draw.n = 32 * draw.size(1, 12)
    x = draw.named(torch.randn(draw.batch, draw.size(1, 200), width))
    shapes = [(3 * width, width), (3 * width,), (width, width), (width,)]
    return ", ".join(
        [*[x] * inputs, str(width), str(width // 32), *(draw.weight(*shape) for shape in shapes)]
    )


def encoder_layer(draw: Draw) -> str:
    attending, width = attention_layer(draw, 1), draw.n
    shapes = [*[(width,)] * 4, (2 * width, width), (2 * width,), (width, 2 * width), (width,)]
    return f"{attending}, True, False, 1e-5, {', '.join(draw.weight(*shape) for shape in shapes)}"


def cell(draw: Draw, gates: int) -> str:
    rows = draw.size(1, 64)
    x, state = draw.tensor([rows, draw.k]), draw.tensor([rows, draw.n])
    weights = f"{draw.weight(gates * draw.n, draw.k)}, {draw.weight(gates * draw.n, draw.n)}"
    return f"{x}, {state if gates < 4 else f'[{state}, {state}]'}, {weights}"


def batches(draw: Draw) -> str:
    count, m, k = draw.size(1, 32), draw.size(1, 128), draw.size(1, 128)
    return f"{draw.tensor([count, m, k])}, {draw.tensor([count, k, draw.n])}"


def matrices(draw: Draw) -> str:
    return f"{draw.tensor([draw.m, draw.k])}, {draw.tensor([draw.k, draw.n])}"


def masks(draw: Draw) -> str:
    return f"{draw.mask()}, {draw.y(lambda x: x > 0)}"


def rows_of(draw: Draw) -> str:
    return f"{draw.x()}, {draw.shape[-1:]}, {draw.weight(draw.shape[-1])}"


def lookups(draw: Draw) -> str:
    return draw.indices(draw.shape[draw.dim], draw.size(2, 2 * draw.shape[draw.dim]))


def windows(dims: int) -> dict[str, Operands]:
    return {
        f"conv{dims}d": lambda d: convolution(d, dims),
        f"conv_transpose{dims}d": lambda d: transposed_convolution(d, dims),
        f"max_pool{dims}d avg_pool{dims}d": lambda d: (
            f"{d.signal(dims)}, [{d.window}], [{d.pick(1, 2, d.window)}], [{d.pick(0, d.window // 2)}]"
        ),
        f"adaptive_avg_pool{dims}d adaptive_max_pool{dims}d": lambda d: adaptive(d, dims),
    }


def adaptive(draw: Draw, dims: int) -> str:
    x, halves = draw.signal(dims, 2), [length // 2 for length in draw.shape[2:]]
    return f"{x}, {draw.pick([1] * dims, halves, [draw.pick(3, 7)] * dims, [half + 1 for half in halves])}"


def contraction(draw: Draw) -> str:
    equation = draw.pick(
        *(f"bik,bkj->{result}" for result in ("bij", "bji", "ibj")),
        *(
            "bi,bj,ijk->bk",
            "ijk,bk,bi->bj",
            "bi,bj,bk->bijk",
            "bik,bk,bi->b",
            "bii->b",
            "bij->j",
            "bii,bj->ji",
        ),
    )
    sizes = {"b": draw.size(1, 128), **{label: draw.size(2, 64) for label in "ijk"}}
    operands = (draw.tensor([sizes[label] for label in one]) for one in equation.split("->")[0].split(","))
    return f"'{equation}', [{', '.join(operands)}]"


def distances(draw: Draw) -> str:
    points = (draw.tensor([draw.batch, rows, draw.channels]) for rows in (draw.m, draw.n))
    return f"{', '.join(points)}, {draw.pick('1.0', '2.0', '2.0', 'float(' + repr('inf') + ')')}"


def sampling(draw: Draw) -> str:
    """Of a few images, or of many small ones with one channel."""
    if draw.pick(False, False, True):
        image, points = draw.tensor([8 * draw.m, 1, *draw.sizes(2, 2000)]), [8 * draw.m, 9, 9]
    else:
        image, points = (
            draw.signal(2),
            [draw.batch, *draw.sizes(2, 1_000_000 // (draw.batch * draw.channels))],
        )
    grid = draw.named(torch.rand(*points, 2) * 2.2 - 1.1)
    return f"{image}, {grid}, {draw.pick(0, 0, 1)}, {draw.pick(0, 1)}, {draw.pick(False, True)}"


def resizings(dims: int) -> dict[str, Operands]:
    return {
        f"reflection_pad{dims}d replication_pad{dims}d": lambda d: (
            f"{d.signal(dims)}, {[d.window] * 2 * dims}"
        ),
        f"upsample_nearest{dims}d": lambda d: (
            f"{d.signal(dims)}, None, {[d.pick(2.0, 2.0, 1.5, 0.5)] * dims}"
        ),
    }


GROUPS: dict[str, Operands] = {
    """abs neg sign ceil floor round trunc frac square reciprocal exp exp2 expm1 erf sin cos tan atan sinh
    cosh tanh sigmoid log_sigmoid relu relu6 leaky_relu elu celu selu gelu silu mish softplus hardtanh
    hardsigmoid hardswish hardshrink softshrink isnan clone contiguous zeros_like ones_like flatten squeeze
    max min zero detach""": Draw.x,
    "log log2 log10 log1p sqrt rsqrt": Draw.positive,
    "asin acos": Draw.small,
    "add sub rsub mul div atan2 logaddexp maximum minimum eq ne lt le gt ge": lambda d: f"{d.x()}, {d.y()}",
    "mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits": lambda d: (
        f"{d.x()}, {d.small()}, reduction={d.pick(0, 1)}"
    ),
    "copy": lambda d: f"{d.x()}, {d.y()}",
    "fill": lambda d: f"{d.x()}, {d.pick('0.5', d.named(torch.randn(())))}",
    "addcmul addcdiv lerp": lambda d: f"{d.x()}, {d.y()}, {d.y()}",
    "pow": lambda d: f"{d.positive()}, {d.pick('2', '3', '0.5', '-1', '1.7', d.y())}",
    "clamp_min clamp_max full_like": lambda d: f"{d.x()}, 0.5",
    "clamp threshold": lambda d: f"{d.x()}, -0.5, 0.5",
    "floor_divide fmod remainder": lambda d: (
        f"{d.integers()}, {d.pick('7', d.y(lambda x: (x.abs() * 9).long() + 1))}"
    ),
    "logical_not bitwise_not": Draw.mask,
    "logical_and logical_or logical_xor": masks,
    "bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__": masks,
    "where": lambda d: f"{d.mask()}, {d.x()}, {d.y()}",
    "masked_fill": lambda d: f"{d.x()}, {d.y(lambda x: x > 0)}, 0.5",
    "to": lambda d: f"{d.x()}, torch.{d.pick('float64', 'int64', 'int32', 'bool')}",
    "type_as": lambda d: f"{d.integers()}, {d.x()}",
    "dropout alpha_dropout feature_dropout feature_alpha_dropout": lambda d: f"{d.x()}, 0.5, False",
    "sum mean amax amin logsumexp var std frobenius_norm": lambda d: f"{d.x()}, [{d.dim}]",
    "norm linalg_vector_norm": lambda d: f"{d.x()}, {d.pick(1, 2)}, [{d.dim}]",
    "any all": lambda d: f"{d.mask()}, {d.dim}",
    "softmax log_softmax unsqueeze": lambda d: f"{d.x()}, {d.dim}",
    "_softmax _log_softmax": lambda d: f"{d.x()}, {d.dim}, False",
    "glu": lambda d: f"{d.signal(1, 2)}, -1",
    "prelu": lambda d: f"{d.signal(2)}, {d.per_channel(1)}",
    "layer_norm rms_norm": rows_of,
    "batch_norm": lambda d: f"{d.signal(2)}, {d.per_channel(4)}, False, 0.1, 1e-5, False",
    "instance_norm": lambda d: f"{d.signal(2)}, {d.per_channel(2)}, None, None, True, 0.1, 1e-5, False",
    "group_norm": lambda d: f"{d.signal(2)}, {math.gcd(d.channels, 8)}, {d.per_channel(2)}",
    "mm matmul": matrices,
    "addmm": lambda d: f"{d.weight(d.n)}, {matrices(d)}",
    "bmm": batches,
    "baddbmm": lambda d: f"{d.weight(d.n)}, {batches(d)}",
    "einsum": contraction,
    "cdist": distances,
    "grid_sampler grid_sampler_2d": sampling,
    "linear": lambda d: f"{d.tensor([d.batch, d.m, d.k])}, {d.weight(d.n, d.k)}, {d.weight(d.n)}",
    "scaled_dot_product_attention": attention,
    "_native_multi_head_attention": lambda d: attention_layer(d, 3),
    "_transformer_encoder_layer_fwd": encoder_layer,
    "gru_cell": lambda d: cell(d, 3),
    "lstm_cell": lambda d: cell(d, 4),
    **windows(1),
    **windows(2),
    **windows(3),
    **resizings(1),
    **resizings(2),
    "rnn_tanh_cell rnn_relu_cell": lambda d: cell(d, 1),
    "rnn_tanh rnn_relu": lambda d: layers(d, 1),
    "gru": lambda d: layers(d, 3),
    "lstm": lambda d: layers(d, 4),
    "index_add index_copy": slices,
    "index_fill": lambda d: f"{d.x()}, {d.dim}, {lookups(d)}, 0.5",
    "index_put": lambda d: f"{d.x()}, [{d.indices(d.shape[0], d.shape[0])}], {d.x()}, True",
    "scatter scatter_add": scattered,
    "scatter_reduce": lambda d: f"{scattered(d)}, '{d.pick('sum', 'mean', 'amax')}'",
    "cumsum argmax argmin": lambda d: f"{d.x()}, {d.dim}",
    "flip": lambda d: f"{d.x()}, [{d.dim}]",
    "roll": lambda d: f"{d.x()}, [{d.window}], [{d.dim}]",
    "one_hot": lambda d: f"{d.indices(d.n + 1, d.m)}, {d.n + 1}",
    "pixel_shuffle": lambda d: f"{d.tensor([d.batch, 4 * d.size(1, 32), *d.sizes(2, 8000)])}, 2",
    "pixel_unshuffle": lambda d: f"{d.signal(2, 2)}, 2",
    "cross linalg_cross": lambda d: f"{d.tensor([d.m * d.k, 3])}, {d.tensor([d.m * d.k, 3])}, dim=1",
    "tensordot": lambda d: f"{matrices(d)}, [1], [0]",
    "_weight_norm": lambda d: f"{d.weight(d.m, d.k, d.window)}, {d.weight(d.m, 1, 1)}",
    "convolution": general_convolution,
    "_convolution": lambda d: f"{general_convolution(d)}, False, False, True, True",
    "_convolution_mode": lambda d: convolution(d, 2, "'same'"),
    "upsample_linear1d": lambda d: f"{d.signal(1)}, None, False, [{d.pick(2.0, 1.5, 0.5)}]",
    "upsample_bilinear2d upsample_bicubic2d": lambda d: (
        f"{d.signal(2)}, None, {d.pick(False, True)}, {[d.pick(2.0, 1.5, 0.5)] * 2}"
    ),
    "__interpolate": lambda d: (
        f"{d.signal(2)}, {[2 * length - 1 for length in d.shape[2:]]}, None, 'bilinear', False"
    ),
    "pad": lambda d: (
        f"{d.signal(2)}, {[d.window] * 4}, '{d.pick('constant', 'reflect', 'replicate', 'circular')}'"
    ),
    "constant_pad_nd": lambda d: f"{d.x()}, [1, {d.window}]",
    "cat stack": lambda d: f"[{d.x()}, {d.x()}], {d.dim}",
    "repeat": lambda d: f"{d.x()}, {[d.pick(1, 2) for _ in d.shape]}",
    "tril triu t": lambda d: d.x(2),
    "embedding": lambda d: f"{d.weight(20 * d.m, d.n)}, {d.indices(20 * d.m, d.k)}",
    "embedding_bag": lambda d: (
        f"{d.weight(20 * d.m, d.n)}, {d.indices(20 * d.m, 8 * d.k)}, {d.named(torch.arange(d.k) * 8)}"
    ),
    "index_select": lambda d: f"{d.x()}, {d.dim}, {lookups(d)}",
    "index": lambda d: f"{d.x()}, [{'None, ' * d.dim}{lookups(d)}]",
    "gather": lambda d: f"{d.x()}, {d.dim}, {d.indices(d.shape[d.dim], *d.shape)}",
    "select": lambda d: f"{d.x()}, {d.dim}, 1",
    "narrow": lambda d: f"{d.x()}, {d.dim}, 1, {d.shape[d.dim] // 2}",
    "slice": lambda d: f"{d.x()}, {d.dim}, 1, None, {d.pick(1, 2, 3)}",
    "transpose": lambda d: f"{d.x()}, 0, -1",
    "permute": lambda d: f"{d.x()}, {d.rng.sample(range(len(d.shape)), len(d.shape))}",
    "expand": lambda d: f"{d.y()}, {d.shape}",
    "broadcast_to": lambda d: f"{d.y()}, {d.shape}",
    "expand_as": lambda d: f"{d.y()}, {d.x()}",
    "reshape": lambda d: f"{d.x()}, {d.shape[::-1]}",
    "reshape_as view_as": lambda d: f"{d.weight(*d.shape)}, {d.weight(*d.shape[::-1])}",
    "view": lambda d: f"{d.weight(*d.shape)}, [-1]",
    "unflatten": lambda d: f"{d.signal(1, 2)}, -1, [-1, 2]",
    "zeros ones": lambda d: f"{d.shape}",
    "full": lambda d: f"{d.shape}, 0.5",
    "new_zeros new_ones": lambda d: f"{d.x()}, {d.shape}",
    "new_full": lambda d: f"{d.x()}, {d.shape}, 0.5",
    "arange": lambda d: f"{math.prod(d.shape)}",
    "scalar_tensor tensor": lambda _: "0.5",
}
OPERANDS = {name: operands for names, operands in GROUPS.items() for name in names.split()}
