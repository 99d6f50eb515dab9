"""Rules inside the executor, and rule files. The rules change values on purpose, to show that they ran."""

import ctypes
import os
import threading

import pytest
import torch

import torchgraft
from python_tests.checks import last_operators, run_python, script, warm
from torchgraft import Rule
from torchgraft import pattern as P

RULES = "version 1\n# A comment, é\nrule first: neg(a)\n -> abs(a) # More\nrule second: relu(a) -> a\n"


@pytest.fixture
def register():
    names = set()

    def add(rule):
        torchgraft.register(rule)
        names.add(rule.name)

    yield add
    for name in names:
        torchgraft.unregister(name)


def negated(x):
    return torch.neg(x)


@pytest.mark.usefixtures("plugin")
def test_register_and_unregister():
    x = torch.ones(2)
    torchgraft.register(Rule("r", "neg(a)", "abs(a)"))
    function = warm(script(negated), x)
    torchgraft.unregister("r")
    assert "Guard" not in last_operators()
    assert function(x).tolist() == [1, 1]
    assert warm(script(negated), x)(x).tolist() == [-1, -1]
    with pytest.raises(KeyError, match="'r'"):
        torchgraft.unregister("r")


@pytest.mark.usefixtures("plugin")
@pytest.mark.parametrize(
    "operand",
    [P.tensor("a", rank=1), P.predicate(lambda value: value.rank == 1, "a")],
    ids=["constraint", "predicate"],
)
def test_a_rule_that_reads_types_is_guarded(register, operand):
    register(Rule("r", -operand, "abs(a)"))
    function = warm(script(negated), torch.ones(1))
    for _ in range(4):
        assert function(torch.ones(1)).item() == 1
        assert function(torch.ones(1, 1)).item() == -1


@pytest.mark.usefixtures("plugin")
def test_a_rule_that_reads_types_leaves_a_tensor_that_wants_gradients(register):
    def f(x, y):
        return torch.cumsum(x, 0), y * 2 + 1

    register(Rule("r", "cumsum(a, 0)").when(lambda match: match["a"].rank != 1, "abs(a)"))
    x, y = torch.randn(5, requires_grad=True), torch.randn(5)
    assert torch.equal(warm(script(f), x, y)(x, y)[0], x.cumsum(0))
    x = torch.randn(5, 2)
    assert torch.equal(warm(script(f), x, y)(x, y)[0], x.abs())


@pytest.mark.usefixtures("plugin")
def test_a_miss_keeps_a_promotion_by_one(register):
    def f(x, y):
        return ((x > y) * 1).add_(2)

    register(Rule("r", "mul(gt(a, b), 1)").when(lambda match: True, "mul(lt(b, a), 1)"))
    function = script(f)
    for size in (3, 3, 3, 4, 4, 4):
        x, y = torch.randn(size), torch.randn(size)
        assert torch.equal(function(x, y), f(x, y))


def test_rules_that_undo_each_other_leave_the_graph(register):
    register(Rule("there", "neg(a)", "abs(a)"))
    register(Rule("back", "abs(a)", "neg(a)"))
    with torchgraft.enabled(strict=True), pytest.raises(RuntimeError, match="back, there"):
        warm(script(negated), torch.ones(1))
    with torchgraft.enabled():
        assert warm(script(negated), torch.ones(1))(torch.ones(1)).item() == -1


def test_a_predicate_that_cannot_get_the_gil_is_given_up(register):
    function, x = script(negated), torch.ones(1)
    asked, released = threading.Event(), threading.Event()

    def slow(match):
        asked.set()
        return released.wait()

    register(Rule("r", "neg(a)").when(slow, "abs(a)"))
    with torchgraft.enabled():
        worker = threading.Thread(target=warm, args=(function, x))
        worker.start()
        asked.wait()
        ctypes.PyDLL(None).sleep(7)  # Keeps the GIL for longer than a predicate may take.
        released.set()
        worker.join()
        assert function(x).item() == -1


def test_the_interpreter_exits_with_a_predicate_registered():
    code = """
import torch, torchgraft
torchgraft.register(torchgraft.Rule("r", "neg(a)").when(lambda match: True, "abs(a)"))
torchgraft.enable(strict=True)
f = torch.jit.CompilationUnit("def f(x):\\n  return -x\\n").f
print([f(torch.ones(1)).item() for _ in range(3)][-1])"""
    assert run_python(code).stdout == "1.0\n"


def test_a_rule_file_needs_no_python_package(tmp_path):
    (tmp_path / "my.rules").write_text(RULES)
    code = f"""
import torch
torch.ops.load_library({torchgraft.library_path()!r})
f = torch.jit.CompilationUnit("def f(x):\\n  return -x\\n").f
print([f(torch.ones(1)).item() for _ in range(3)][-1])"""
    assert (
        run_python(
            code, os.environ | {"TORCHGRAFT": "1", "TORCHGRAFT_RULES": str(tmp_path / "my.rules")}
        ).stdout
        == "1.0\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        RULES.replace("\n", "\r\n"),
        RULES.replace("\n", "\r"),
        RULES.replace(" ", "\t"),
        "\ufeff" + RULES,
        RULES.strip(),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "my.rules").write_bytes(text.encode())
    rules = torchgraft.load_rules(tmp_path / "my.rules")
    assert [(rule.name, str(rule.pattern)) for rule in rules] == [("first", "neg(a)"), ("second", "relu(a)")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (RULES.encode("utf-16"), "expected UTF-8"),
        (b"version 2", "line 1, column 9: expected version 1"),
        (b"rule a: neg(x)\r\n => x", "line 2, column 2: expected '->'"),
        (b"rule a: neg(x) -> y", "line 1, column 6: rule 'a': the pattern does not always bind 'y'"),
        (b"rule a: neg(x) -> x\nrule a: abs(x) -> x", "already a rule 'a'"),
        (None, "cannot read the rule file"),
    ],
)
def test_a_bad_file_names_its_fault_and_enables_nothing(tmp_path, monkeypatch, data, message):
    if data is not None:
        (tmp_path / "my.rules").write_bytes(data)
    monkeypatch.setenv("TORCHGRAFT_RULES", str(tmp_path / "my.rules"))
    with pytest.raises(ValueError, match=message):
        torchgraft.enable()
    assert not torchgraft.is_enabled()
