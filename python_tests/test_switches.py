import os
import subprocess
from pathlib import Path

import pytest
import torch

import torchgraft
from python_tests.checks import assert_same, run_python, runs_compiled, runs_original, script, warm

# Needs only torch: prints whether the plugin is on, and how many calls were compiled.
HOST = f"""
import torch
torch.ops.load_library({torchgraft.library_path()!r})
{{}}
f = torch.jit.CompilationUnit("def f(x):\\n    return x * 2 + 1\\n").f
assert all(f(torch.ones(3)).tolist() == [3, 3, 3] for _ in range(3))
print(torch.ops.torchgraft.is_enabled(), torch.ops.torchgraft.stats()["compiled_calls"])
"""


def affine(x):
    return x * 2 + 1


def flags():
    names = ["can_fuse_on_cpu", "can_fuse_on_gpu", "texpr_fuser_enabled", "texpr_reductions_enabled"]
    return [getattr(torch._C, f"_jit_{name}")() for name in names]


@pytest.mark.parametrize("fuser", ["auto", "region", "nnc"])
def test_disable_restores_flags_and_warm_functions(fuser):
    before, x = flags(), torch.randn(4)
    torchgraft.enable(fuser=fuser)
    torchgraft.enable(fuser=fuser)
    function = warm(script(affine), x)
    torchgraft.disable()
    assert (flags(), torchgraft.is_enabled()) == (before, False)
    with runs_original():
        assert_same(function(x), affine(x))
    torchgraft.enable(fuser=fuser)
    with runs_compiled():
        assert_same(function(x), affine(x))
    assert torchgraft.stats()["plans_compiled"] == 1


def test_enabled_nests_and_survives_exceptions():
    with torchgraft.enabled(fuser="nnc"):
        with pytest.raises(KeyError), torchgraft.enabled(fuser="region"):
            raise KeyError(torch._C._jit_can_fuse_on_cpu())
        assert torch._C._jit_can_fuse_on_cpu()
    assert not torchgraft.is_enabled()


@pytest.mark.parametrize(
    "switch", [lambda: torch.jit.fuser("none"), lambda: torch.jit.optimized_execution(False)]
)
def test_pytorchs_switches_turn_it_off(switch, plugin):
    x = torch.randn(4)
    function = warm(script(affine), x)
    with runs_original(), switch():
        assert_same(function(x), affine(x))
        assert_same(warm(script(affine), x)(x), affine(x))
    with runs_compiled():
        function(x)


def test_stats_count_and_reset(plugin):
    warm(script(affine), torch.randn(4))
    stats = torchgraft.stats()
    assert stats.pop("compile_seconds") > 0
    assert stats == {
        "regions": 1,
        "compiled_calls": 1,
        "fallback_calls": 0,
        "plans_compiled": 1,
        "cache_hits": 0,
    }
    torchgraft.reset_stats()
    assert not any(torchgraft.stats().values())


def test_a_bad_option_is_named_and_changes_nothing(monkeypatch):
    with pytest.raises(ValueError, match="fuser is 'nnx', but must be one of: auto, region, nnc"):
        torchgraft.enable(fuser="nnx")
    monkeypatch.setenv("TORCHGRAFT_ISA", "neon")
    with pytest.raises(ValueError, match="TORCHGRAFT_ISA is 'neon'"):
        torchgraft.enable()
    assert not torchgraft.is_enabled()


def test_arguments_win_over_variables(monkeypatch):
    monkeypatch.setenv("TORCHGRAFT_FUSER", "NNC")
    with torchgraft.enabled():
        assert torch._C._jit_can_fuse_on_cpu()
    with torchgraft.enabled(fuser="auto"):
        assert not torch._C._jit_can_fuse_on_cpu()


@pytest.mark.parametrize(
    ("statement", "variable", "expected"),
    [
        ("", "", "False 0"),
        ("torch.ops.torchgraft.enable()", "", "True 2"),
        ("", "1", "True 2"),
        ("", "maybe", "False 0"),
    ],
)
def test_the_library_works_without_the_package(statement, variable, expected):
    result = run_python(HOST.format(statement), os.environ | {"TORCHGRAFT": variable})
    assert result.stdout.strip() == expected
    assert ("TORCHGRAFT is 'maybe'" in result.stderr) == (variable == "maybe")


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("graphs", "after specialize"),
        ("program", "= add %"),
        ("schedule", "kernel over [4]"),
        ("loops", "store %"),
        ("assembly", "kernel0:"),
    ],
)
def test_dump_prints_a_stage(stage, expected, monkeypatch, capfd):
    monkeypatch.setenv("TORCHGRAFT_DUMP", stage)
    with torchgraft.enabled():
        warm(script(affine), torch.randn(4))
    assert expected in capfd.readouterr().err


def test_dump_shows_the_passes_that_changed_something(monkeypatch, capfd):
    def f(x):
        return torch.nn.functional.silu(x).add_(1)

    monkeypatch.setenv("TORCHGRAFT_DUMP", "all")
    with torchgraft.enabled():
        warm(script(f), torch.randn(4))
    titles = [line[12:-1] for line in capfd.readouterr().err.splitlines() if line.startswith("torchgraft: ")]
    passes = ["profiling", "partition", "specialize", "remove in-place", "decompose", "lower", "fuse"]
    assert titles == [*(f"after {one}" for one in passes), "loops", "assembly"]


def test_the_library_hides_llvm_and_needs_no_python():
    plugin = Path(torchgraft.library_path()).with_name("libtorchgraft_core.so")
    dynamic = subprocess.check_output(["readelf", "-W", "--dynamic", "--dyn-syms", plugin], text=True)
    lines = dynamic.splitlines()
    assert "libtorch_cpu" in dynamic
    assert [
        line
        for line in lines
        if "4llvm" in line or "LLVM" in line or "python" in line.lower() or " Py" in line
    ] == []
