"""Run by tools/test_hosts.sh, in an environment that has openmm-torch and the wheel."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import torchgraft

HERE = Path(__file__).parent
STEPS = 200


def simulate(potential: Path, **variables: str) -> tuple[dict, str]:
    command = [sys.executable, HERE / "simulate.py", potential, "--side", "3", "--steps", str(STEPS)]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def test_unmodified_openmm_runs_compiled_and_moves_the_atoms_alike(tmp_path: Path) -> None:
    potential = tmp_path / "potential.pt"
    subprocess.run([sys.executable, HERE / "export.py", potential], check=True)
    stock, _ = simulate(potential)
    ours, report = simulate(
        potential, TORCHGRAFT="1", TORCHGRAFT_REPORT="1", LD_PRELOAD=torchgraft.library_path()
    )
    compiled, original = map(
        int, re.search(r"(\d+) calls of regions ran compiled, and (\d+)", report).groups()
    )
    assert compiled >= 2 * STEPS  # Forwards and backwards.
    assert original < STEPS / 10
    assert ours["force_on_first_atom"] == pytest.approx(stock["force_on_first_atom"], rel=1e-3)
    assert ours["total_energies"] == pytest.approx(stock["total_energies"], rel=1e-5)
