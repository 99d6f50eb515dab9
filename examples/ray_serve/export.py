"""Saves a sentence encoder of MiniLM's width, with random weights: python export.py encoder.pt"""

import sys

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WORDS, WIDTH, HEADS = 1000, 384, 12


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.heads = HEADS
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        x = self.first_norm(x + self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)))
        return self.second_norm(x + self.mlp(x))


class Encoder(nn.Module):
    def __init__(self, layers: int = 6) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(WORDS, WIDTH), *(Layer() for _ in range(layers)))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.normalize(self.layers(tokens).mean(1))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.jit.script(Encoder().eval()).save(sys.argv[1])
