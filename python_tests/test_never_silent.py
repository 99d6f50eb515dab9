"""Hosts that switch TorchScript's optimizer off, and the report at exit. Each test has a process."""

import os
import re

import pytest

import torchgraft
from python_tests.checks import run_python

PRELOADED = {"TORCHGRAFT": "1", "LD_PRELOAD": torchgraft.library_path()}
EXECUTORS = {
    "the profiling executor is off": "torch._C._jit_set_profiling_executor(False)",
    "profiling mode is off": "torch._C._jit_set_profiling_mode(False)",
    "the fusion strategy has depth 0": "torch.jit.set_fusion_strategy([('STATIC', 0)])",
}
OTHERS = {
    "the tensor-expression fuser is off": "torch._C._jit_set_texpr_fuser_enabled(False)",
    "graph optimization is off": "torch._C._set_graph_executor_optimize(False)",
}
HOST = """
import torch, warnings
warnings.simplefilter("always")
{switch}
f = torch.jit.CompilationUnit("def f(x):\\n    return x * 2 + 1\\n").f
{before}
for _ in range({calls}):
    {switch}
    assert f(torch.ones(3)).tolist() == [3, 3, 3]
print(torch.ops.torchgraft.stats()["compiled_calls"])
"""


def host(switch="pass", before="", calls=5, **variables):
    """The number of compiled calls, and standard error."""
    result = run_python(HOST.format(switch=switch, before=before, calls=calls), os.environ | variables)
    return int(result.stdout), result.stderr


@pytest.mark.parametrize(("cause", "switch"), (EXECUTORS | OTHERS).items())
def test_one_warning_names_the_switch_and_the_remedy(cause, switch):
    compiled, errors = host(switch, calls=600, TORCHGRAFT_REPORT="1", **PRELOADED)
    (warning,) = re.findall("torchgraft can compile little.*", errors)
    assert compiled == 0 or "executor" in cause  # The old one infers the types of a simple function.
    assert cause in warning
    assert switch.split("(")[0].split(".")[-1] in warning or "optimized_execution" in warning
    assert re.search(rf"\b(600|10\d|1)  {cause}", errors)


def test_a_program_that_calls_enable_is_warned_too():
    _, errors = host(EXECUTORS["the fusion strategy has depth 0"], "import torchgraft; torchgraft.enable()")
    assert errors.count("torchgraft.apply(model)") == 1


def test_the_documented_switches_are_no_cause_for_a_warning_there():
    compiled, errors = host("; ".join(OTHERS.values()), "import torchgraft; torchgraft.enable()", calls=600)
    assert (compiled, "torchgraft" in errors) == (0, False)


def test_the_override_holds_though_the_host_insists():
    switches = [*EXECUTORS.values(), OTHERS["the tensor-expression fuser is off"]]
    compiled, errors = host("; ".join(switches), TORCHGRAFT_OVERRIDE_HOST="1", **PRELOADED)
    assert (compiled, "torchgraft" in errors) == (4, False)


def test_an_override_without_the_loader_comes_too_late_and_says_so():
    switch = EXECUTORS["the fusion strategy has depth 0"]
    compiled, errors = host(switch, "import torchgraft", TORCHGRAFT="1", TORCHGRAFT_OVERRIDE_HOST="1")
    assert (compiled, errors.count("preload the library")) == (0, 1)


def test_a_model_that_apply_has_missed_is_no_secret():
    before = """
import torchgraft
torchgraft.apply(torch.jit.CompilationUnit("def g(x):\\n    return x.exp()\\n").g)
"""
    compiled, errors = host(EXECUTORS["the fusion strategy has depth 0"], before, calls=600)
    assert (compiled, errors.count("has depth 0")) == (0, 1)


def test_apply_works_and_leaves_the_switches():
    before = """
import torchgraft
f(torch.ones(3)), f(torch.ones(3))
torchgraft.apply(f)
assert not torch._C._jit_set_profiling_executor(False)
assert torch.jit.set_fusion_strategy([("STATIC", 0)]) == [("STATIC", 0)]
"""
    switches = [switch for cause, switch in EXECUTORS.items() if "mode" not in cause]
    compiled, errors = host("; ".join(switches), before)
    assert (compiled, "torchgraft" in errors) == (4, False)


def test_the_report_tells_what_was_compiled_and_why_the_rest_was_not():
    before = """
g = torch.jit.CompilationUnit("def g(x):\\n    return x.tanh().sort()[0].exp()\\n").g
for _ in range(4):
    g(torch.ones(3))
g(torch.ones(2, 3))
torch.use_deterministic_algorithms(True)
g(torch.ones(3)), g(torch.ones(3))
torch.use_deterministic_algorithms(False)
"""
    compiled, errors = host(before=before, TORCHGRAFT_REPORT="1", **PRELOADED)
    report = errors[errors.index("torchgraft: report of process") :]
    assert f"{compiled} calls of regions ran compiled, and 2 ran the original nodes" in report
    assert compiled == 8
    assert re.search(r"Plans:\n.* 2  tanh, sort, exp.*\n.* 1  mul, add", report)
    assert re.search(r"not compiled:\n +1  aten::sort: \w+", report)
    assert re.search(r"original nodes:\n +2  deterministic algorithms are on", report)


@pytest.mark.parametrize(
    ("variables", "calls", "advice"), [({"TORCHGRAFT": "0"}, 5, "Set TORCHGRAFT=1"), ({}, 1, "apply()")]
)
def test_the_report_of_a_plugin_that_did_nothing(variables, calls, advice):
    assert advice in host(calls=calls, TORCHGRAFT_REPORT="1", **PRELOADED | variables)[1]


def test_a_forked_child_reports_its_own_calls():
    before = """
import os
f(torch.ones(3)), f(torch.ones(3)), f(torch.ones(3))
if os.fork() == 0:
    f(torch.ones(3))
    raise SystemExit
os.wait()
"""
    _, errors = host(before=before, TORCHGRAFT_REPORT="1", **PRELOADED)
    assert re.findall(r"(\d+) calls of regions ran compiled", errors) == ["1", "7"]


def test_no_report_unless_it_is_asked_for():
    assert "torchgraft" not in host(**PRELOADED)[1]
