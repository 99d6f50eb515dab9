"""An ordinary OpenMM program, which knows nothing of torchgraft. It prints its results as JSON.

python simulate.py potential.pt [--side ATOMS] [--steps N]
"""

import argparse
import itertools
import json
import time

import openmm
from openmm import unit
from openmmtorch import TorchForce

SPACING, MASS, FEMTOSECONDS, WARM_UP = 0.3, 40.0, 2.0, 50


def cube_of_atoms(potential: str, side: int) -> openmm.Context:
    """At constant energy, from 50 K."""
    system = openmm.System()
    sites = [openmm.Vec3(*site) * SPACING for site in itertools.product(range(side), repeat=3)]
    for _ in sites:
        system.addParticle(MASS)
    system.addForce(TorchForce(potential))
    integrator = openmm.VerletIntegrator(FEMTOSECONDS * unit.femtoseconds)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("CPU"))
    context.setPositions(sites)
    context.setVelocitiesToTemperature(50, 1)
    return context


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("potential")
    parser.add_argument("--side", type=int, default=4, help="the atoms along an edge of the cube")
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()

    context = cube_of_atoms(options.potential, options.side)
    context.getIntegrator().step(WARM_UP)
    before = context.getState(getEnergy=True, getForces=True)
    start = time.perf_counter()
    context.getIntegrator().step(options.steps)
    days = (time.perf_counter() - start) / 86_400
    energies = [
        (state.getKineticEnergy() + state.getPotentialEnergy()).value_in_unit(unit.kilojoule_per_mole)
        for state in (before, context.getState(getEnergy=True))
    ]
    force = before.getForces()[0].value_in_unit(unit.kilojoule_per_mole / unit.nanometer)
    speed = options.steps * FEMTOSECONDS * 1e-6 / days
    print(json.dumps({"ns_per_day": speed, "total_energies": energies, "force_on_first_atom": list(force)}))


if __name__ == "__main__":
    main()
