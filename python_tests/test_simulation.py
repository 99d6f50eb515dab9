"""A scripted potential gives eager's forces, and conserves energy as it does without the plugin."""

import pytest
import torch

import torchgraft
from benchmarks.gradients import CASES, WARM_UP_ROUNDS, largest_error
from benchmarks.molecules import ForceField, cluster, neighbours
from benchmarks.simulation import Simulation, drift_and_fluctuation
from python_tests.checks import counted, runs_compiled
from torchgraft._core.jit import reloaded


def test_drift_is_the_rise_of_the_line_and_fluctuation_the_rest():
    energies = [-5 + 0.3 * step / 999 + 0.01 * (-1) ** step for step in range(1000)]
    assert drift_and_fluctuation(energies) == pytest.approx((0.3, 0.01), rel=1e-3)


@pytest.mark.parametrize(("dtype", "rounding"), [(torch.float32, 1e-5), (torch.float64, 1e-11)])
def test_energy_is_conserved_as_on_stock(dtype, rounding):
    stock, ours = Simulation(24, dtype), Simulation(24, dtype)
    stock.advance(300)
    torchgraft.enable(strict=True)
    ours.advance(100)
    pairs = neighbours(ours.positions)
    with runs_compiled(), torch.profiler.profile() as profile:
        ours.advance(1)
    assert not {"aten::silu", "aten::silu_backward"} & {event.name for event in profile.events()}
    with counted() as risen:
        ours.advance(199)
    assert risen["compiled_calls"] >= 199
    assert risen["fallback_calls"] == 0
    assert neighbours(ours.positions).shape != pairs.shape
    # The run is too short for rounding to part the trajectories.
    assert ours.energies == pytest.approx(stock.energies, rel=0, abs=rounding)
    assert max(ours.energies) - min(ours.energies) < 1e-3


def test_a_new_number_of_atoms_needs_no_new_plan(plugin):
    eager = ForceField().eval()
    model = reloaded(torch.jit.script(eager))

    def check(atoms):
        positions, elements = cluster(atoms)
        request = positions, elements, neighbours(positions)
        assert largest_error([model(*request)], [eager(*request)]) < 1e-4

    for atoms in range(20, 40):
        check(atoms)
    with runs_compiled(), counted() as risen:
        for atoms in 17, 45, 70:
            check(atoms)
    assert risen["plans_compiled"] == 0


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith("_300")])
def test_benchmark_case_matches_eager(name, plugin):
    eager, ours = CASES[name].fresh_round(scripted=False), CASES[name].fresh_round()
    for _ in range(WARM_UP_ROUNDS):
        ours()
    with runs_compiled():
        assert largest_error(ours(), eager()) < (1e-11 if "float64" in name else 1e-4)
