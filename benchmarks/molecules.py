"""An interatomic potential, clusters of atoms, and the ways in which a host asks for forces.

Lengths are in bonds, and energies in the depth of one bond.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.workloads import mlp

CUTOFF, ELEMENTS = 2.0, 4
Model = Callable[..., Tensor]


class Exchange(nn.Module):
    """Each atom sums its neighbours' features, and their dipole, through filters that depend on distance."""

    def __init__(self, width: int, waves: int) -> None:
        super().__init__()
        self.filters = mlp([waves, width, width], nn.SiLU)
        self.send, self.update = nn.Linear(width, width), mlp([2 * width, width, width], nn.SiLU)

    def forward(self, atoms: Tensor, pairs: Tensor, waves: Tensor, fade: Tensor, arrows: Tensor) -> Tensor:
        messages = self.send(atoms)[pairs[1]] * self.filters(waves) * fade
        density = torch.zeros_like(atoms).index_add(0, pairs[0], messages)
        dipoles = atoms.new_zeros(atoms.size(0), 3, atoms.size(1))
        dipoles = dipoles.index_add(0, pairs[0], arrows[:, :, None] * messages[:, None])
        return atoms + self.update(torch.cat([density, dipoles.square().sum(1)], 1))


class Potential(nn.Module):
    """Morse bonds, which hold a cluster together whatever the weights, and a message-passing network.

    Every term and its first two derivatives vanish at the cutoff, so a simulation can conserve energy.
    """

    def __init__(self, width: int = 48, waves: int = 12, layers: int = 2) -> None:
        super().__init__()
        self.cutoff = CUTOFF
        self.register_buffer("frequencies", torch.arange(1, waves + 1) * math.pi / CUTOFF)
        self.elements = nn.Embedding(ELEMENTS, width)
        self.layers = nn.ModuleList(Exchange(width, waves) for _ in range(layers))
        self.readout = nn.Linear(width, 1)

    def forward(self, positions: Tensor, elements: Tensor, pairs: Tensor) -> Tensor:
        arrows = positions[pairs[1]] - positions[pairs[0]]
        distance = torch.linalg.vector_norm(arrows, dim=1, keepdim=True)
        fade = (1 - (distance / self.cutoff) ** 4).clamp(min=0) ** 3
        waves = torch.sin(distance * self.frequencies) / distance
        atoms = self.elements(elements)
        for layer in self.layers:
            atoms = layer(atoms, pairs, waves, fade, arrows)
        decay = torch.exp(4 * (1 - distance))
        return (decay * (decay - 2) * fade).sum() / 2 + self.readout(F.silu(atoms)).sum()


class ForceField(nn.Module):
    """Differentiates inside the script, as the models that LAMMPS loads do."""

    def __init__(self) -> None:
        super().__init__()
        self.potential = Potential()

    def forward(self, positions: Tensor, elements: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        positions = positions.detach().requires_grad_()
        energy = self.potential(positions, elements, pairs)
        (slope,) = torch.autograd.grad([energy], [positions])
        assert slope is not None
        return energy.detach(), -slope


def forces_by_backward(potential: Model, positions: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
    """Differentiates in the host, as OpenMM does."""
    positions = positions.detach().requires_grad_()
    energy = potential(positions, *rest)
    energy.backward()
    return energy.detach(), -positions.grad


def cluster(atoms: int, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
    """The positions and elements of a ball that is cut from a shaken, face-centred cubic crystal."""
    reach = math.ceil(atoms ** (1 / 3))
    sites = torch.cartesian_prod(*[torch.arange(-reach, reach + 1)] * 3)
    sites = sites[sites.sum(1) % 2 == 0]
    ball = sites[sites.square().sum(1).argsort(stable=True)[:atoms]] / math.sqrt(2)
    return (ball + 0.03 * torch.randn(atoms, 3)).to(dtype), torch.randint(ELEMENTS, (atoms,))


def neighbours(positions: Tensor) -> Tensor:
    """The 2 x N indices of the pairs within the cutoff, in both directions."""
    near = torch.cdist(positions, positions) < CUTOFF
    return near.fill_diagonal_(False).nonzero().t().contiguous()
