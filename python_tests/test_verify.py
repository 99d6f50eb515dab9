import math

import pytest
import torch
from torch import Tensor, nn

import torchgraft
from python_tests.checks import script
from python_tests.faults import registered
from python_tests.tools import Ranker, scripted
from torchgraft._tools.compare import Comparer


class Running(nn.Module):
    """Its output shows the state of the call before."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(8))
        self.calls = 0

    def forward(self, x: Tensor) -> Tensor:
        result = x * 2 - self.mean + self.calls
        self.mean.copy_(self.mean * 0.5 + torch.sigmoid(x))
        self.calls += 1
        return result


def test_a_sound_model_passes(command):
    report = command("verify model.pt --input 8x64 --variations 3 --json").json()
    assert (report["ok"], report["calls"], report["compiled_calls"]) == (True, 7, 12)
    assert report["largest_error"] < 1e-6
    assert command("verify model.pt --input 8x64").out.startswith("Same answers in 9 calls.")


def test_a_model_with_state_passes_and_keeps_its_state():
    model = scripted(Running())
    report = torchgraft.verify(model, torch.randn(8))
    assert report
    assert report.compiled_calls > 0
    assert (model.calls, model.mean.any()) == (0, False)


def test_random_numbers_and_writes_to_inputs_are_no_difference():
    def noisy(x):
        x.add_(torch.rand_like(x))
        return x.exp() + 1, x[0]

    x = torch.zeros(2, 3)
    report = torchgraft.verify(script(noisy), x)
    assert report
    assert report.compiled_calls > 0
    assert not x.any()


def test_indices_and_offsets_stay_valid():
    model = scripted(nn.EmbeddingBag(10, 4, mode="sum"))
    report = torchgraft.verify(model, torch.tensor([7, 1, 9, 2, 0]), torch.tensor([0, 2, 3]))
    assert report
    assert report.compiled_calls == report.calls - 1


def test_the_first_region_that_differs_is_named():
    """With no tolerance, a sum in another order counts as a fault."""

    def staged(x):
        ranked = torch.movedim(x.abs() * 2, 0, 0)
        total = (ranked * ranked).sum(-1)
        return torch.movedim(total, 0, 0).exp().log()

    report = torchgraft.verify(script(staged), torch.randn(64, 999) / 99, rtol=0, atol=0)
    assert not report
    assert (report.region.number, report.region.operators) == (2, {"aten::mul": 1, "aten::sum": 1})
    assert "test_verify.py" in report.region.source
    assert "TORCHGRAFT_EXCLUDE=mul,sum" in str(report)


def test_the_workaround_that_it_prints_works(command, monkeypatch):
    scripted(nn.Sequential(nn.GELU(), nn.ReLU())).save("gelu.pt")
    line = "verify gelu.pt --input 9999 --rtol 0 --atol 0"
    failed = command(line)
    assert failed.status == 1
    assert "TORCHGRAFT_EXCLUDE=gelu,relu" in failed.out
    monkeypatch.setenv("TORCHGRAFT_EXCLUDE", "gelu")
    assert command(f"{line} --json").json()["compiled_calls"] > 0


def test_a_wrong_rule_is_blamed_and_no_region():
    with registered("sigmoid(x)", "tanh(x)"):
        report = torchgraft.verify(scripted(Ranker()), torch.randn(1, 64))
    assert (report.ok, report.calls, report.region, report.registered_rules) == (False, 2, None, ["wrong"])
    assert "Check the rules that fired: wrong" in str(report)


def test_a_difference_in_state_alone_is_found():
    with registered("sigmoid(x)", "tanh(x)"):
        report = torchgraft.verify(scripted(Running()), torch.randn(8))
    assert report.difference.startswith("after the call, attribute['mean']")


def test_a_difference_that_the_given_input_hides_is_found():
    def capped(x):
        return torch.clamp_max(x, 1.0) + 1

    with registered("clamp_max(x, limit)", "clone(x)"):
        assert torchgraft.verify(script(capped), torch.ones(64), variations=0)
        assert torchgraft.verify(script(capped), torch.ones(64)).calls == 5


def test_it_says_when_nothing_was_compiled():
    assert "No compiled code ran" in str(torchgraft.verify(scripted(nn.Identity()), torch.randn(3)))


@pytest.mark.parametrize(
    ("got", "want", "message"),
    [
        (torch.tensor([1.0, 2.001]), torch.tensor([1.0, 2.0]), "out[1] is 2.00"),
        (torch.tensor([math.nan]), torch.tensor([1.0]), "is nan"),
        (torch.tensor([1e38]), torch.tensor([math.inf]), "and inf without"),
        (torch.tensor([0.6, -1e9, -1e9]), torch.tensor([0.5, -1e9, -1e9]), "1 of 3 values"),
        (torch.tensor([2**40 + 1]), torch.tensor([2**40]), "1 of 1 values"),
        (torch.ones(2).double(), torch.ones(2), "the dtype"),
        (torch.ones(1, 2), torch.ones(2), "the shape"),
        (torch.ones(2, 2).t(), torch.ones(2, 2), "the stride"),
        (torch.ones(2), torch.ones(2, requires_grad=True), "the requires_grad"),
        ({"a": [1, 2]}, {"a": [1, 3]}, "out['a'][1] is 2"),
        ([1], [1, 2], "the length"),
        (None, torch.ones(1), "the type"),
        (1.01, 1.0, "is 1.01"),
    ],
)
def test_what_counts_as_a_difference(got, want, message):
    assert message in Comparer().difference("out", got, want)


def test_rounding_is_no_difference():
    want = torch.tensor([1.0, 1e-9, -3.0, 2.0, 5.0, math.nan, math.inf])
    comparer = Comparer()
    assert comparer.difference("out", want + 1e-5, want) is None
    assert comparer.largest_error == pytest.approx(1e-5, rel=0.05)


@pytest.mark.parametrize("option", ["--variations -1", "--rtol -1", "--atol nan"])
def test_bad_options_are_named(command, option):
    assert option.split()[0][2:] in command(f"verify model.pt --input 1x64 {option}").refusal()
