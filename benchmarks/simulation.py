"""Simulates a cluster of atoms at constant energy, with and without the plugin, and prints a Markdown table.

python -m benchmarks.simulation [--steps N] [--atoms N] [--float64] [--seed N] [--threads N]

The drift is the rise, over the whole run, of a line fitted to the total energy. The fluctuation is the
standard deviation about that line. Both are for one atom, in the depth of a bond. The motion is chaotic, so
rounding parts the two trajectories: compare drifts over several seeds.
"""

import argparse
import time
from contextlib import nullcontext

import torch

import torchgraft
from benchmarks.harness import print_row, print_titles, set_up
from benchmarks.molecules import ForceField, cluster, neighbours
from torchgraft._core.jit import reloaded

TIME_STEP, TEMPERATURE = 0.005, 0.2
STEPS_IN_A_TURN = 100


class Simulation:
    """Velocity Verlet with unit masses. Each step makes a new list of neighbours, so its length varies."""

    def __init__(self, atoms: int, dtype: torch.dtype, seed: int = 0) -> None:
        torch.manual_seed(seed)
        self.model = reloaded(torch.jit.script(ForceField().to(dtype).eval()))
        self.positions, self.elements = cluster(atoms, dtype)
        velocities = TEMPERATURE**0.5 * torch.randn(atoms, 3).to(dtype)
        self.velocities = velocities - velocities.mean(0)
        self.forces: torch.Tensor | None = None
        self.energies: list[float] = []
        self.seconds = 0.0

    def evaluate(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.model(self.positions, self.elements, neighbours(self.positions))

    def advance(self, steps: int) -> None:
        start = time.perf_counter()
        if self.forces is None:  # Not before now, since the plugin must see a model's first call.
            _, self.forces = self.evaluate()
        for _ in range(steps):
            self.velocities += TIME_STEP / 2 * self.forces
            self.positions += TIME_STEP * self.velocities
            potential, self.forces = self.evaluate()
            self.velocities += TIME_STEP / 2 * self.forces
            kinetic = self.velocities.double().square().sum() / 2
            self.energies.append((potential.item() + kinetic.item()) / len(self.positions))
        self.seconds += time.perf_counter() - start


def drift_and_fluctuation(energies: list[float]) -> tuple[float, float]:
    values = torch.tensor(energies, dtype=torch.float64)
    values, times = values - values.mean(), torch.linspace(-0.5, 0.5, len(values), dtype=torch.float64)
    drift = values.dot(times) / times.dot(times)
    return drift.item(), (values - drift * times).std().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--atoms", type=int, default=55)
    parser.add_argument("--float64", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if min(options.steps, options.atoms) < 2:
        parser.error("--steps and --atoms must be at least 2")
    set_up(options.threads)
    dtype = torch.float64 if options.float64 else torch.float32
    runs = {name: Simulation(options.atoms, dtype, options.seed) for name in ("stock", "torchgraft")}
    counts = {name: {"compiled_calls": 0, "fallback_calls": 0} for name in runs}
    for done in range(0, options.steps, STEPS_IN_A_TURN):  # In turns, so that a busy machine slows both.
        for name, run in runs.items():
            torchgraft.reset_stats()
            with torchgraft.enabled(strict=True) if name == "torchgraft" else nullcontext():
                run.advance(min(STEPS_IN_A_TURN, options.steps - done))
            counts[name] = {key: count + torchgraft.stats()[key] for key, count in counts[name].items()}

    print_titles(["", "drift", "fluctuation", "steps a second", "compiled calls", "fallbacks"])
    for name, run in runs.items():
        errors = (f"{error:.2e}" for error in drift_and_fluctuation(run.energies))
        print_row([name, *errors, f"{options.steps / run.seconds:.0f}", *map(str, counts[name].values())])


if __name__ == "__main__":
    main()
