"""Saves a small SchNet-like potential for OpenMM: python export.py potential.pt

Its weights are random, so Morse bonds hold the atoms together. Lengths are in nm, and energies in kJ/mol.
"""

import sys

import torch
from torch import Tensor, nn

BOND, DEPTH, CUTOFF = 0.3, 10.0, 0.6


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class Interaction(nn.Module):
    def __init__(self, width: int, gaussians: int) -> None:
        super().__init__()
        self.send, self.filter = nn.Linear(width, width), mlp(gaussians, width, width)
        self.update = mlp(width, width, width)

    def forward(self, atoms: Tensor, pairs: Tensor, basis: Tensor, fade: Tensor) -> Tensor:
        messages = self.send(atoms)[pairs[1]] * self.filter(basis) * fade
        return atoms + self.update(torch.zeros_like(atoms).index_add(0, pairs[0], messages))


class Potential(nn.Module):
    """Takes positions and returns the energy, as TorchForce wants. OpenMM differentiates it."""

    def __init__(self, width: int = 64, gaussians: int = 20, layers: int = 3) -> None:
        super().__init__()
        self.bond, self.depth, self.cutoff = BOND, DEPTH, CUTOFF
        self.register_buffer("centres", torch.linspace(0, CUTOFF, gaussians))
        self.element = nn.Parameter(torch.randn(width))
        self.layers = nn.ModuleList(Interaction(width, gaussians) for _ in range(layers))
        self.readout = mlp(width, width, 1)

    def forward(self, positions: Tensor) -> Tensor:
        x = positions.float()
        gaps = (x.detach()[:, None] - x.detach()).square().sum(2)
        pairs = ((gaps > 0) & (gaps < self.cutoff**2)).nonzero().t()
        distance = (x[pairs[1]] - x[pairs[0]]).norm(2, dim=1, keepdim=True)
        fade = (torch.cos(distance * (torch.pi / self.cutoff)) + 1) / 2
        basis = torch.exp(-200 * (distance - self.centres).square())
        atoms = self.element.repeat(x.size(0), 1)
        for layer in self.layers:
            atoms = layer(atoms, pairs, basis, fade)
        decay = torch.exp(4 * (1 - distance / self.bond))
        return self.depth / 2 * (decay * (decay - 2) * fade).sum() + self.readout(atoms).sum()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.jit.script(Potential().eval()).save(sys.argv[1])
