"""Times models that run with gradients on, with and without the plugin, and prints a Markdown table.

python -m benchmarks.gradients [CASE ...] [--threads N]
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

import torchgraft
from benchmarks.harness import print_row, print_titles, set_up
from benchmarks.molecules import ForceField, Potential, cluster, forces_by_backward, neighbours
from benchmarks.workloads import WORKLOADS, mlp
from torchgraft._core.jit import reloaded
from torchgraft._tools.timing import median_microseconds

Tensors = tuple[Tensor, ...]
REQUESTS = 4
WARM_UP_ROUNDS = 6
"""Sizes have to become symbols, and the first backward of each plan also runs ATen's."""


def frames(atoms: int, dtype: torch.dtype = torch.float32) -> list[Tensors]:
    clusters = (cluster(atoms, dtype) for _ in range(REQUESTS))
    return [(positions, elements, neighbours(positions)) for positions, elements in clusters]


def batches(*shape: int) -> list[Tensors]:
    return [(torch.randn(shape),) for _ in range(REQUESTS)]


def forward(model: nn.Module, *request: Tensor) -> Tensors:
    results = model(*request)
    return results if isinstance(results, tuple) else (results,)


def training_step(model: nn.Module, x: Tensor) -> Tensors:
    return torch.autograd.grad((model(x) - x).square().mean(), list(model.parameters()))


@dataclass(frozen=True)
class Case:
    module: Callable[[], nn.Module]
    requests: Callable[[], list[Tensors]]
    host: Callable[..., Tensors] = forward
    frozen: bool = False
    """Otherwise the model is as loaded, and its parameters require gradients."""

    def fresh_round(self, scripted: bool = True) -> Callable[[], list[Tensors]]:
        """Serves every request, with a copy of the model that has never run."""
        torch.manual_seed(0)
        model, requests = self.module().eval().requires_grad_(not self.frozen), self.requests()
        if scripted:
            model = torch.jit.script(model)
            model = reloaded(torch.jit.freeze(model) if self.frozen else model)
        return lambda: [self.host(model, *request) for request in requests]


CASES = {
    "script_forces_24": Case(ForceField, partial(frames, 24)),
    "script_forces_300": Case(ForceField, partial(frames, 300)),
    "host_forces_24": Case(Potential, partial(frames, 24), forces_by_backward, frozen=True),
    "host_forces_300": Case(Potential, partial(frames, 300), forces_by_backward, frozen=True),
    "host_forces_float64": Case(
        lambda: Potential().double(), partial(frames, 55, torch.float64), forces_by_backward, frozen=True
    ),
    "never_differentiated": Case(
        lambda: WORKLOADS["inverted_residuals"]()[0], partial(batches, 1, 24, 56, 56)
    ),
    "training": Case(partial(mlp, [64, 128, 16, 128, 64], nn.GELU), partial(batches, 32, 64), training_step),
}


def largest_error(got: list[Tensors], want: list[Tensors]) -> float:
    """As a share of each result's largest value. It is NaN if any result is."""
    pairs = (pair for results in zip(got, want, strict=True) for pair in zip(*results, strict=True))
    return torch.stack([(a - b).abs().max() / b.abs().max() for a, b in pairs]).max().item()


def measure(name: str, case: Case) -> list[str]:
    eager, stock, ours = case.fresh_round(scripted=False), case.fresh_round(), case.fresh_round()
    for _ in range(WARM_UP_ROUNDS):
        stock()
    with torchgraft.enabled(strict=True):
        for _ in range(WARM_UP_ROUNDS):
            ours()
        torchgraft.reset_stats()
        error = largest_error(ours(), eager())
        if not error < 1e-4:
            sys.exit(f"{name}: torchgraft's output is wrong")
        stats = torchgraft.stats()
        times = median_microseconds({"eager": eager, "stock": stock, "torchgraft": ours}, rounds=15)
    ran_compiled = stats["compiled_calls"] > 0 and stats["fallback_calls"] == 0
    ratio = f"{min(times['eager'], times['stock']) / times['torchgraft']:.2f}"
    cells = (f"{time / REQUESTS:.1f}" for time in times.values())
    return [name, *cells, ratio + ("" if ran_compiled else " (not all compiled)"), f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    set_up(options.threads)
    print_titles(["case", "eager", "stock", "torchgraft", "best peer / torchgraft", "error"])
    for name in options.cases or CASES:
        print_row(measure(name, CASES[name]))


if __name__ == "__main__":
    main()
