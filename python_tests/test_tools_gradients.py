"""`verify`, `bench` and `explain` on models that are differentiated."""

from typing import Dict

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torchgraft
from python_tests.checks import script
from python_tests.faults import registered
from python_tests.tools import scripted

WRONG_SLOPE = "silu(x)", "mul(x, detach(sigmoid(x)))"
"""A rule that keeps the values, and changes their gradient."""
PARAMETERS = ["self.fc.bias", "self.fc.weight"]


class Energy(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 16)

    def forward(self, positions: Tensor) -> Tensor:
        return F.silu(self.fc(positions)).square().sum()

    @torch.jit.export
    def forces(self, data: Dict[str, Tensor]) -> Dict[str, Tensor]:
        positions = data["positions"].detach().requires_grad_(True)
        return {"forces": self.forces_of_marked(positions)}

    @torch.jit.export
    def forces_of_marked(self, positions: Tensor) -> Tensor:
        gradient = torch.autograd.grad([self.forward(positions)], [positions])[0]
        assert gradient is not None
        return -gradient

    @torch.jit.export
    def step(self, positions: Tensor) -> None:
        self.forward(positions).backward()


@pytest.fixture
def model():
    return scripted(Energy())


@pytest.fixture
def positions():
    return torch.randn(20, 3)


def with_backward(report):
    """Whether a compiled backward ran: forwards alone run once in each call."""
    return report.compiled_calls >= 2 * (report.calls - 1)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_script_that_differentiates_needs_no_option(model, mode):
    with mode():
        data = {"positions": torch.randn(20, 3)}
        verification = torchgraft.verify(model, data, method="forces")
        explanation = torchgraft.explain(model, data, method="forces")
        benchmark = torchgraft.bench(model, data, method="forces", seconds=0)
    assert verification
    assert with_backward(verification)
    assert verification.failed_calls == 0
    assert (sum(one.backward_runs for one in explanation.regions), explanation.guard_misses) == (1, [])
    assert not any("no_grad" in one for one in explanation.advice)
    assert "autograd's engine" in {one.operator: one.reason for one in explanation.left_out}["aten::grad"]
    assert [(one.is_compiled, one.difference) for one in benchmark.comparisons] == [(True, None)] * 2
    assert "with the script's own backward" in str(benchmark)


@pytest.mark.parametrize("is_marked", [False, True])
def test_a_script_whose_host_marks_the_inputs(model, positions, is_marked):
    report = torchgraft.verify(model, positions.requires_grad_(is_marked), method="forces_of_marked")
    assert (report.ok, report.gradients.backward, report.failed_calls) == (True, None, 0)
    assert with_backward(report)
    assert positions.requires_grad == is_marked


@pytest.mark.parametrize(
    ("backward", "names"),
    [(None, ["positions", *PARAMETERS]), ("inputs", ["positions"]), ("parameters", PARAMETERS)],
)
def test_a_hosts_backward_is_compared(model, positions, backward, names):
    report = torchgraft.verify(model, positions.requires_grad_(), backward=backward)
    assert (report.ok, report.compared_gradients) == (True, names)
    assert with_backward(report)
    assert [one.grad for one in (positions, *model.parameters())] == [None] * 3


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"backward": "inputs"}, "positions.grad["),
        ({"backward": "parameters"}, "self.fc.weight.grad["),
        ({"method": "forces_of_marked"}, "output["),
        ({"method": "step"}, "self.fc.weight.grad["),
    ],
)
def test_a_wrong_gradient_is_caught(model, positions, options, name):
    with registered(*WRONG_SLOPE):
        assert torchgraft.verify(model, positions)
        report = torchgraft.verify(model, positions, **options)
        benchmark = torchgraft.bench(model, positions, seconds=0, **options)
    assert report.difference.startswith(name)
    assert (report.registered_rules, report.compiled_calls > 0) == (["wrong"], True)
    assert benchmark.comparisons[0].difference.startswith(name)


def test_a_wrong_gradient_behind_a_softmax_is_caught(positions):
    def shares(x):
        return F.silu(x).flip(0).softmax(-1)

    with registered(*WRONG_SLOPE):
        assert torchgraft.verify(script(shares), positions, backward="all").difference.startswith("x.grad[")


def unused(x, y):
    return x.sin() + torch.zeros_like(y)


def times_zero(x, y):
    return x.sin() + y.abs().sign() * 0


@pytest.mark.parametrize(
    ("function", "rule", "message"),
    [
        (unused, ("zeros_like(y)", "sub(y, y)"), "y.grad is a tensor with torchgraft, and None without"),
        (times_zero, ("sign(y)", "ones_like(y)"), "y.grad is None with torchgraft, and a tensor without"),
    ],
)
def test_none_differs_from_zeros(positions, function, rule, message):
    sound = torchgraft.verify(script(function), positions, positions + 1, backward="inputs")
    assert sound
    assert with_backward(sound)
    with registered(*rule):
        report = torchgraft.verify(script(function), positions, positions + 1, backward="inputs")
    assert report.difference == message


def test_ties_and_bounds_are_judged_as_in_eager_mode():
    def bounded(x, y):
        return torch.max(x, y).flip(0) + x.clamp(0.0, 1.0) + F.hardtanh(y)

    inputs = torch.ones(64, requires_grad=True), torch.ones(64, requires_grad=True)
    report = torchgraft.verify(script(bounded), *inputs)
    assert report
    assert with_backward(report)
    (comparison,) = torchgraft.bench(script(bounded), *inputs, seconds=0).comparisons
    assert (comparison.is_compiled, comparison.difference) == (True, None)


def test_a_backward_that_differs_alone_names_its_operators():
    """With no tolerance, a sum in another order counts as a fault. Only the backward has one."""

    def scaled(x, gain):
        return x.flip(0) * gain

    report = torchgraft.verify(
        script(scaled), torch.randn(64, 999), torch.randn(64, 1).requires_grad_(), rtol=0, atol=0
    )
    assert report.difference.startswith("gain.grad[")
    assert "a compiled backward may" in str(report)
    assert "TORCHGRAFT_EXCLUDE=flip,mul" in str(report)


def test_an_input_that_requires_gradients_asks_for_nothing_that_cannot_be_done(model, positions):
    def largest(x):
        return (x * 2).argmax(-1)

    positions.requires_grad_()
    with torch.no_grad():
        reports = [torchgraft.verify(model, positions)]
    reports += [
        torchgraft.verify(script(largest), positions),
        torchgraft.verify(model, positions, grad=False),
    ]
    for report in reports:
        assert (report.ok, report.gradients.are_on, report.compiled_calls > 0) == (True, False, True)


def test_explain_shows_the_backward(model, positions):
    report = torchgraft.explain(model, positions, backward="all", show=["program"])
    (region,) = report.regions
    assert (region.runs, region.backward_runs, report.guard_misses) == (1, 1, [])
    assert report.compiled_share == pytest.approx((region.seconds + region.backward_seconds) / report.seconds)
    assert (1, "backward") in [(one.region, one.stage) for one in report.listings]
    assert "\nBackward\n" in str(report)
    assert "<h2>Backward</h2>" in report.to_html()
    assert [
        one for one in report.advice if "no_grad" in one or "torch.autograd.grad" in one
    ] == report.advice[:1]


def test_explain_says_why_a_backward_is_not_compiled():
    def curvature(x):
        slope = torch.autograd.grad([(x.sin() * x).sum()], [x], create_graph=True)[0]
        assert slope is not None
        return slope

    report = torchgraft.explain(script(curvature), torch.randn(64))
    assert any("double backward" in one.cause for one in report.guard_misses)


def test_explain_tells_a_miss_of_the_backward_from_one_of_the_forward(positions):
    def twice(x):
        total = (x.sin() * x).sum()
        first = torch.autograd.grad([total], [x], retain_graph=True)
        return first, torch.autograd.grad([total], [x], create_graph=True)

    report = torchgraft.explain(script(twice), positions)
    assert [(one.in_backward, one.runs) for one in report.guard_misses] == [(True, 1)]
    assert report.regions[0].backward_runs == 2
    assert "in the backward: the gradients are to be differentiated again" in str(report)


def test_training_gets_no_advice_to_stop_it(model, positions):
    report = torchgraft.explain(model.train(), positions, backward="parameters")
    assert report.regions[0].backward_runs == 1
    assert not any("eval()" in one or "no_grad" in one for one in report.advice)


def test_bench_times_the_backward_and_freezes_only_where_it_can(model, positions):
    report = torchgraft.bench(model, positions, backward="parameters", seconds=0)
    (comparison,) = report.comparisons
    assert torchgraft.stats()["compiled_calls"] >= 2 * comparison.torchgraft.calls
    assert "No frozen copy" in report.notes[0]
    report = torchgraft.bench(model, positions, backward="all", seconds=0)
    assert [(one.is_compiled, one.difference) for one in report.comparisons] == [(True, None)] * 2
    assert any("only the inputs' gradients" in one for one in report.notes)


@pytest.mark.parametrize("tool", ["verify", "explain", "bench --seconds 0"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [False, False, None]),
        ("--grad", [True, False, None]),
        ("--requires-grad positions", [True, False, "all"]),
        ("--backward", [True, False, "all"]),
        ("--backward parameters", [True, False, "parameters"]),
        ("--method forces_of_marked", [True, True, None]),
    ],
)
def test_the_commands(command, model, tool, options, expected):
    model.save("energy.pt")
    report = command(f"{tool} energy.pt --input 20x3 --json {options}").json()
    assert list(report["gradients"].values()) == expected
    assert torchgraft.stats()["compiled_calls"] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.pt -i 1x64 --requires-grad y", "no such input, only: x"),
        ("model.pt -i 1x64:int64 --requires-grad x", "1x64:int64 has no floating-point tensor"),
        ("model.pt -i 1x64:int64 --backward inputs", "no input is a floating-point tensor"),
        ("model.pt -i 1x64 --backward --no-grad", "a backward needs gradients"),
        ("frozen.pt -i 2x3 --backward parameters", "no parameter that requires gradients"),
        ("energy.pt -i 2x3 --method step --backward", "no output requires gradients"),
        ("energy.pt -i 2x3 --method step --no-grad", "does not require grad"),
    ],
)
def test_a_backward_that_cannot_be_is_refused(command, model, line, message):
    model.save("energy.pt")
    torch.jit.freeze(model).save("frozen.pt")
    assert message in command(f"verify {line}").refusal()


def test_an_unknown_backward_is_refused(model, positions):
    with pytest.raises(ValueError, match="one of all, inputs, parameters, but it is 'weights'"):
        torchgraft.verify(model, positions, backward="weights")
