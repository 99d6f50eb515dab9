"""A seeded minute of the differential fuzzer, and proof that it sees faults."""

import re
import subprocess
import sys

import pytest

import torchgraft
from python_tests.fuzzing.__main__ import examine
from python_tests.fuzzing.expressions import FAMILIES
from python_tests.fuzzing.generate import generate
from python_tests.fuzzing.vocabulary import SCHEMAS

pytestmark = pytest.mark.filterwarnings("ignore")


def test_random_programs_give_the_same_answers(every_isa, request):
    first = 200 * ["avx512", "avx2", "portable"].index(request.node.callspec.params["every_isa"])
    reports, compiled = zip(*map(examine, range(first, first + 200)), strict=True)
    assert not any(reports), next(filter(None, reports))
    assert sum(compiled) > 160


def test_random_programs_see_writes_to_their_constants():
    reports, compiled = zip(*(examine(seed, writes_constants=True) for seed in range(750, 900)), strict=True)
    assert not any(reports), next(filter(None, reports))
    assert sum(compiled) > 120


@pytest.mark.parametrize("aim", ["sizes", "kernels", "order", "geometry", "state"])
def test_random_programs_of_one_kind(aim):
    reports, compiled = zip(*(examine(seed, aim=aim) for seed in range(80)), strict=True)
    assert not any(reports), next(filter(None, reports))
    assert sum(compiled) > 60


def test_every_registered_operator_can_be_generated():
    names = {schema.name.removeprefix("aten::") for schema, _ in SCHEMAS}
    spelled = {
        "__and__": "&",
        "__or__": "|",
        "__xor__": "^",
        "matmul": "@",
        "slice": "::",
        "index": "[{index",
    }
    spelled |= {"__interpolate": "interpolate", "_convolution_mode": "'same'", "log_sigmoid": "logsigmoid"}
    spelled |= {"copy": ".copy_(", "zero": ".zero_(", "fill": ".fill_("}
    spelled |= {"linalg_vector_norm": "linalg.vector_norm", "linalg_cross": "linalg.cross"}
    text = " ".join(one for family in FAMILIES for one in family)
    assert [name for name in names if spelled.get(name, f".{name}(") not in text] == []


def test_no_kernel_reaches_past_a_tensor():
    command = [sys.executable, "-m", "python_tests.fuzzing", "900", "150", "--guard-pages", "--threads", "2"]
    assert subprocess.check_output(command, text=True).endswith(" 0 differ\n")


@pytest.mark.parametrize(
    ("pattern", "target"),
    [
        pytest.param("linear(x, w, b)", "matmul(x, t(w))", id="no bias"),
        pytest.param("softmax(x, dim)", "mul(exp(log_softmax(x, dim)), 1.0001)", id="inaccurate"),
        pytest.param("maximum(x, y) | max(x, y)", "where(gt(x, y), x, y)", id="loses NaN"),
        pytest.param("neg(x)", "rsub(x, 0)", id="loses the sign of zero"),
    ],
)
def test_a_planted_fault_is_found_and_shrunk(pattern, target):
    torchgraft.register(torchgraft.Rule("planted", pattern, target))
    names = [f"{name}(" for name in re.findall(r"(\w+)\(", pattern)]
    try:
        seeds = (seed for seed in range(5000) if any(name in generate(seed).source() for name in names))
        report = next(filter(None, (examine(seed)[0] for seed in seeds)))
    finally:
        torchgraft.unregister("planted")
    assert len(set(re.findall(r"\b(v\d+) = ", report.split("def f(")[1]))) <= 3
