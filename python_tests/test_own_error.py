"""`verify` passes a model that amplifies rounding, and still finds a fault in it."""

import pytest
import torch
from torch import nn

import torchgraft
from python_tests.checks import script
from python_tests.faults import registered
from python_tests.tools import scripted
from torchgraft._tools.compare import Comparer
from torchgraft._tools.ties import in_order_of

DEFAULT_TOLERANCE = {"rtol": 1e-4, "atol": 1e-6}


class Cancelling(nn.Module):
    """Its first result is a small difference of large sums. Its second is tiny, and accurate."""

    def __init__(self):
        super().__init__()
        half = torch.randn(200, 256)
        self.register_buffer("weight", torch.cat([half, -half], 1))
        self.register_buffer("total", torch.zeros(200))

    def forward(self, x):
        wide = torch.cat([x, x], 1).to(torch.float32) + torch.full([512], 1000.5)
        # Not a matrix product: on some CPUs, ATen sums that in the same order as a kernel does.
        boxes = (wide[:, None] * self.weight).sum(2) + torch.sin(x[:, :200]) * 20 + self.total
        self.total += 1
        return torch.cat([boxes, torch.sigmoid(x) / 1000], 1)


def traced(module):
    with torch.no_grad():
        return torch.jit.trace(module.eval(), torch.randn(8, 256), check_trace=False)


@pytest.mark.parametrize("form", [scripted, traced, lambda module: torch.jit.freeze(scripted(module))])
def test_amplified_rounding_passes_unless_a_tolerance_is_given(form):
    model, x = form(Cancelling()), torch.randn(8, 256)
    assert not torchgraft.verify(model, x, **DEFAULT_TOLERANCE)
    report = torchgraft.verify(model, x)
    assert (report.ok, report.by_own_error > 0, report.compiled_calls > 0) == (True, True, True)
    assert "judged by stock's own error" in str(report)
    assert torchgraft.bench(model, x, seconds=0).comparisons[0].difference is None
    assert torch.get_default_dtype() == torch.float32
    assert model(x).dtype == torch.float32


@pytest.mark.parametrize(
    ("pattern", "target"),
    [
        ("sin(x)", "mul(cos(sub(x, 1.5707963)), 1.03)"),
        ("sigmoid(x)", "add(mul(tanh(mul(x, 0.5)), 0.5), 0.51)"),
    ],
    ids=["among the large values", "far below their error"],
)
def test_a_fault_beside_amplified_rounding_is_found(pattern, target):
    with registered(pattern, target):
        report = torchgraft.verify(scripted(Cancelling()), torch.randn(8, 256))
    assert (report.ok, report.calls, report.compiled_calls > 0) == (False, 2, True)


def stepped(x):
    """In float64, the sum never rounds to zero, so the step is elsewhere."""
    return x.sin() + ((x * 1e-9 + 1) - 1 != 0) * 0.5


def noisy(x):
    return x.sin() + torch.randn_like(x) / 1000


def masked(x):
    return x.sin() + (1 - (x * 0 + torch.tensor([1.0]))) * 1e4


@pytest.mark.parametrize("function", [stepped, noisy, masked])
def test_a_copy_that_computes_something_else_excuses_nothing(function):
    x = torch.randn(999)
    assert torchgraft.verify(script(function), x)
    with registered("sin(x)", "add(cos(sub(x, 1.5707963)), 0.001)"):
        report = torchgraft.verify(script(function), x)
    assert (report.ok, report.compiled_calls > 0) == (False, True)


def test_a_gradient_that_is_only_rounding_passes():
    class Centred(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(16, 32)

        def forward(self, x):
            hidden = self.fc(x)
            return (hidden - hidden.mean(0)) * 100

    model, x = scripted(Centred()), torch.randn(500, 16)
    strict = torchgraft.verify(model, x, backward="parameters", **DEFAULT_TOLERANCE)
    assert strict.difference.startswith("self.fc.bias.grad")
    report = torchgraft.verify(model, x, backward="parameters")
    assert (report.ok, report.by_own_error > 0) == (True, True)
    assert report.compiled_calls >= 2 * (report.calls - 1)


def test_the_callers_inference_mode_is_no_obstacle():
    with torch.inference_mode():
        report = torchgraft.verify(scripted(Cancelling()), torch.randn(8, 256))
    assert (report.ok, report.by_own_error > 0, report.compiled_calls > 0) == (True, True, True)


def test_a_quantized_model_may_be_off_by_a_step_but_not_by_a_fault():
    class Stepped(nn.Module):
        def forward(self, x):
            steps = torch.quantize_per_tensor(x.sum(-1), 2e-3, 0, torch.qint32).dequantize()
            return steps - 499.5 + x[:, 0].sin()

    model, x = scripted(Stepped()), torch.rand(400, 999)
    assert not torchgraft.verify(model, x, **DEFAULT_TOLERANCE)
    report = torchgraft.verify(model, x)
    assert (report.ok, report.by_own_error > 0, report.compiled_calls > 0) == (True, True, True)
    with registered("sin(x)", "clone(x)"):
        assert not torchgraft.verify(model, x)


def detections(scores, order):
    boxes, labels = torch.arange(16.0).view(4, 4), torch.tensor([5, 6, 7, 8])
    return {}, [{"boxes": boxes[order], "scores": torch.tensor(scores), "labels": labels[order]}]


@pytest.mark.parametrize(
    ("scores", "order", "is_same"),
    [
        ([0.9, 0.500001, 0.5, 0.1], [0, 2, 1, 3], True),
        ([0.9, 0.500001, 0.5, 0.1], [1, 0, 2, 3], False),
        ([0.9, 0.500001, 0.5, 0.1], [0, 1, 1, 3], False),
        ([0.9, 0.5, 0.5, 0.1], [0, 2, 1, 3], False),
        ([0.9, 0.8, 0.5, 0.1], [0, 2, 1, 3], False),
    ],
    ids=["tied", "not tied", "a row is lost", "nothing has rounded", "wrong scores"],
)
def test_only_tied_rows_may_change_places(scores, order, is_same):
    want, got = detections([0.9, 0.5, 0.5, 0.1], [0, 1, 2, 3]), detections(scores, order)
    assert (Comparer().difference("output", in_order_of(want, got), want) is None) == is_same


def test_a_ranking_with_ties_passes():
    def ranked(x):
        scores, rows = torch.cat([x.sum(1), x.flip(1).sum(1)]).sort(descending=True)
        return {"scores": scores, "rows": rows}

    x = torch.rand(40, 999)
    assert "['rows']" in torchgraft.verify(script(ranked), x, **DEFAULT_TOLERANCE).difference
    report = torchgraft.verify(script(ranked), x)
    assert (report.ok, report.compiled_calls > 0) == (True, True)
