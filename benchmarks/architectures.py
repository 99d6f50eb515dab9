"""Times recurrent, generative and graph networks, a decoder and a scripted loop, and prints a Markdown table.

python -m benchmarks.architectures [MODEL ...] [--threads N]
"""

import argparse
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks.contenders import PEERS, Call, warm
from benchmarks.harness import measure, print_header, print_row, set_up
from benchmarks.workloads import RMSNorm, Workload, mlp, seeded, to_torchscript
from torchgraft._core.jit import reloaded


class SpeechEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers, self.letters = nn.LSTM(80, 160, 3, bidirectional=True), nn.Linear(320, 29)

    def forward(self, frames: Tensor) -> Tensor:
        return self.letters(self.layers(frames)[0]).log_softmax(-1)


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers, self.gains = nn.GRU(42, 48), nn.Linear(48, 22)

    def forward(self, bands: Tensor) -> Tensor:
        return self.gains(self.layers(bands)[0]).sigmoid()


class SentenceClassifier(nn.Module):
    """Packs sentences of different lengths."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.classes = nn.Embedding(4000, 64), nn.Linear(96, 5)
        self.layers = nn.GRU(64, 96, 2)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        _, last = self.layers(pack_padded_sequence(self.words(words), lengths, enforce_sorted=False))
        return self.classes(last[-1])


class Compressor(nn.Module):
    """Follows the level of each band of audio, sample by sample, in a loop of the script's own."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.attack, self.release = nn.Parameter(torch.rand(bands)), nn.Parameter(torch.rand(bands) / 20)

    def forward(self, audio: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
        levels = []
        for t in range(audio.size(0)):
            rise = audio[t].abs() - level
            level = level + rise * torch.where(rise > 0, self.attack, self.release)
            levels.append(level)
        return (audio * torch.stack(levels).clamp(min=0.5).rsqrt()).sum(-1), level


class CachedBlock(nn.Module):
    """Writes one token's key and value into buffers, and attends to those up to its position."""

    def __init__(self, width: int, heads: int, context: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(RMSNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(RMSNorm(width), mlp([width, 3 * width, width], nn.SiLU))
        for name in "keys", "values":
            self.register_buffer(name, torch.randn(heads, context, width // heads))

    def forward(self, x: Tensor, position: Tensor, visible: Tensor) -> Tensor:
        query, key, value = self.project(x).view(3, self.heads, 1, -1).unbind(0)
        self.keys[:, position] = key
        self.values[:, position] = value
        x = x + self.merge(F.scaled_dot_product_attention(query, self.keys, self.values, visible).view_as(x))
        return x + self.feed_forward(x)


class CachedDecoder(nn.Module):
    """Samples the next token, from a uniform number that the host draws."""

    def __init__(self, tokens: int = 1024, width: int = 256, context: int = 256) -> None:
        super().__init__()
        self.context = context
        self.tokens, self.positions = nn.Embedding(tokens, width), nn.Embedding(context, width)
        self.blocks = nn.ModuleList(CachedBlock(width, 4, context) for _ in range(3))
        self.logits = nn.Sequential(RMSNorm(width), nn.Linear(width, tokens))

    def forward(self, token: Tensor, position: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
        x, visible = self.tokens(token) + self.positions(position), torch.arange(self.context) <= position
        for block in self.blocks:
            x = block(x, position, visible[None])
        logits = self.logits(x)
        return (logits.softmax(-1).cumsum(-1) > uniform).int().argmax(-1), logits


class UNet(nn.Module):
    """One level, around the levels below it."""

    def __init__(self, outer: int, width: int, *deeper: int) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(outer, width, 3, 2, 1), nn.GroupNorm(4, width), nn.SiLU())
        self.below = UNet(width, *deeper) if deeper else nn.Conv2d(width, width, 3, padding=1)
        self.up = nn.Sequential(nn.ConvTranspose2d(width, outer, 4, 2, 1), nn.SiLU())
        self.merge = nn.Conv2d(2 * outer, outer, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([x, self.up(self.below(self.down(x)))], 1))


def upscaler() -> nn.Module:
    first, last = (weight_norm(nn.Conv2d(a, b, 3, padding=1)) for a, b in ((3, 16), (16, 12)))
    return nn.Sequential(first, UNet(16, 32, 64), last, nn.PixelShuffle(2))


class MeshNetwork(nn.Module):
    """Each edge sends a gated message, and each node takes the mean and the maximum of those that it gets."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.gate, self.update = nn.Linear(4, width), nn.Linear(2 * width, width)

    def forward(self, nodes: Tensor, ends: Tensor, offsets: Tensor) -> Tensor:
        messages = self.gate(offsets).sigmoid() * nodes[ends[0]]
        receivers, empty = ends[1][:, None].expand_as(messages), torch.zeros_like(nodes)
        peak = empty.scatter_reduce(0, receivers, messages, "amax")
        return F.silu(self.update(torch.cat([empty.index_add(0, ends[1], messages) / 8, peak], 1)))


def generator(dims: int, widths: list[int], stride: int) -> nn.Module:
    transposed = getattr(nn, f"ConvTranspose{dims}d")
    layers = [transposed(a, b, 2 * stride, stride, stride // 2) for a, b in pairwise(widths)]
    return nn.Sequential(*(one for layer in layers for one in (nn.LeakyReLU(0.2), layer)), nn.Tanh())


MODELS = {
    "speech_lstm": lambda: (SpeechEncoder(), (torch.randn(100, 1, 80),), "trace"),
    "denoiser_gru": lambda: (Denoiser(), (torch.randn(200, 1, 42),), "trace"),
    "image_generator": lambda: (generator(2, [128, 64, 32, 3], 2), (torch.randn(1, 128, 16, 16),), "script"),
    "wave_generator": lambda: (generator(1, [256, 128, 64, 1], 4), (torch.randn(1, 256, 64),), "script"),
    "mesh_network": lambda: (
        MeshNetwork(),
        (torch.randn(2000, 48), torch.randint(2000, (2, 16_000)), torch.randn(16_000, 4)),
        "script",
    ),
    "packed_gru": lambda: (
        SentenceClassifier(),
        (torch.randint(4000, (30, 6)), torch.tensor([12, 30, 7, 21, 4, 18])),
        "script",
    ),
    "scripted_loop": lambda: (Compressor(16), (torch.randn(256, 2, 16), torch.rand(2, 16)), "script"),
    "cached_decoder": lambda: (
        CachedDecoder(),
        (torch.tensor([7]), torch.tensor([200]), torch.rand(1)),
        "script",
    ),
    "unet_upscaler": lambda: (upscaler(), (torch.randn(1, 3, 64, 64),), "trace"),
}


def optimized(workload: Workload) -> Call:
    model = torch.jit.optimize_for_inference(reloaded(to_torchscript(workload)))
    return warm(lambda: model(*workload[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.models) - MODELS.keys():
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    set_up(options.threads)
    peers = {"frozen": PEERS["frozen"], "optimized": optimized, "onnxruntime": PEERS["onnxruntime"]}
    print_header(peers)
    for name in options.models or MODELS:
        print_row(measure(name, seeded(MODELS[name]), peers, frozen=True, rounds=20))


if __name__ == "__main__":
    main()
