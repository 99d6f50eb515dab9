"""An operator that is not compiled runs through ATen from inside the plan, and so leaves one region."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import torchgraft
from python_tests.checks import assert_same, compile_formulas, counted, runs_compiled, script, warm

# `h` is computed in the region. It and `y` have sizes [rows, 4, columns].
CALLS = """
h.cumprod(-1); h.logcumsumexp(2); h.fliplr(); h.nan_to_num(); h.asinh(); h % 0.7
h.sort()[0]; h.sort(0, True)[1]; h.topk(2)[0]; h.mode(1)[1]; h.count_nonzero(); h.median(-1)[0]
h.transpose(0, 2).cumprod(1); h[:, 1:3, 1:].cumprod(0); h[:, :1].expand_as(y).cumprod(1); h.prod(1, True)
torch.hstack([h, y]); torch.hypot(h, y[0]); h.diff(); h.diag_embed(); h.repeat_interleave(3, 2)
h[0, 0] * torch.eye(x.size(2)); h.long() @ y.long().transpose(1, 2); h[1:] + y[1:].cumprod(0)
h.cumprod(0).tanh().cumprod(1); h.tanh().cumprod(0).cumprod(1); h.cumprod(0).relu_()
"""


def around(call):
    return compile_formulas(f"({re.sub(r'(?<![a-z])h(?![a-z])', '(x * 2)', call)}) * 3 + 1")


def inputs(rows, columns):
    return torch.randn(rows, 4, columns), torch.randn(rows, 4, columns)


@pytest.mark.parametrize("call", re.split(r"; |\n", CALLS.strip()))
def test_one_region_serves_every_size(call, plugin):
    compiled, eager = around(call)
    compiled(*inputs(3, 5))
    for rows, columns in (3, 5), (6, 9), (7, 13), (5, 11), (12, 7), (3, 5):
        x, y = inputs(rows, columns)
        with runs_compiled(regions=1):
            assert_same(compiled(x, y), eager(x, y))
    assert torchgraft.stats()["regions"] == 1
    assert torchgraft.stats()["plans_compiled"] <= 3


def test_a_model_with_a_sort_in_its_middle_is_one_region(plugin):
    class Ranker(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(16, 32), nn.Linear(32, 4)

        def forward(self, x):
            values, order = self.first(x).relu().sort()
            return self.second(values).softmax(-1), order

    source, x = Ranker().eval(), torch.randn(8, 16)
    with torch.no_grad():
        for model in torch.jit.script(source), torch.jit.freeze(torch.jit.trace(source, x)):
            warm(model, x)
            with runs_compiled(regions=1):
                assert_same(model(x), source(x))


def test_sizes_with_no_simple_formula_split_the_region_and_never_fall_back(plugin):
    compiled, eager = around(
        "F.interpolate(h.unsqueeze(0), scale_factor=[1.0, 0.7], mode='bicubic', antialias=True)"
    )
    warm(compiled, *inputs(3, 10))
    for columns in range(11, 50):
        x, y = inputs(3, columns)
        with runs_compiled():
            assert_same(compiled(x, y), eager(x, y))
    assert torchgraft.stats()["plans_compiled"] <= 2 * torchgraft.stats()["regions"]


def test_a_size_that_breaks_the_guessed_formula_is_noticed(plugin):
    compiled, eager = around("torch.linalg.svdvals(h)")  # It has min(4, columns) results.
    for columns in 8, 8, 9, 10, 3, 2, 12:
        x, y = inputs(3, columns)
        with counted() as risen:
            assert_same(compiled(x, y), eager(x, y))
        assert risen["fallback_calls"] == 0
    assert risen["compiled_calls"] == 2


def test_an_operator_that_trusts_its_operands_gets_only_the_callers_sizes(monkeypatch):
    monkeypatch.setenv("TORCHGRAFT_EXCLUDE", "lstm")
    torchgraft.enable(strict=True)

    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.lstm, self.last = nn.Linear(16, 64), nn.LSTM(64, 64, 2), nn.Linear(64, 5)

        def forward(self, x, h, c):
            y, (h, c) = self.lstm(self.first(x).relu(), (h, c))
            return self.last(y).softmax(-1), h, c

    def request(batch):
        return torch.randn(7, batch, 16), torch.randn(2, batch, 64), torch.randn(2, batch, 64)

    source = Tagger().eval()
    with torch.no_grad():
        model = warm(torch.jit.freeze(torch.jit.trace(source, request(2))), *request(2))
        for arguments in map(request, [3, 5, 8]):
            with runs_compiled():
                assert_same(model(*arguments), source(*arguments))


def test_a_result_of_aten_is_returned_and_not_copied(plugin, capfd, monkeypatch):
    def f(x, y):
        s = y.tanh()
        state = x.flipud()
        return state, state[0] + s

    monkeypatch.setenv("TORCHGRAFT_DUMP", "schedule")
    torchgraft.enable(strict=True)
    x, y = torch.randn(5, 8), torch.randn(8)
    function = warm(script(f), x, y)
    assert "[5, 8]" not in capfd.readouterr().err
    with runs_compiled(regions=2):
        first, second = function(x, y), function(-x, y)
    assert_same((first, second), (f(x, y), f(-x, y)))


def test_an_error_in_the_call_is_pytorchs_own(plugin):
    def f(x, index):
        return (x * 2).take(index) + 1

    x = torch.randn(3)
    function = warm(script(f), x, torch.tensor([0, 1, 1]))
    with pytest.raises(RuntimeError, match="out of range"):
        function(x, torch.tensor([0, 1, 9]))
    with runs_compiled(regions=1):
        assert_same(function(x, torch.tensor([2, 1, 1])), f(x, torch.tensor([2, 1, 1])))


@pytest.mark.parametrize(
    "call",
    [
        "h + torch.rand_like(y)",
        "F.dropout(h, 0.5, True)",
        "h.relu().nonzero()",
        "h.repeat_interleave((y[:, 0, 0] > 0).long() + 1, 0)",
        "F.batch_norm(h, y[0, :, 0], y[1, :, 0], training=True)",
        "F.instance_norm(h, y[0, :, 0], y[1, :, 0])",
        "torch.atleast_3d(h)",
        "torch.as_strided_copy(h[1:], [2, 2], [6, 1], 7)",
        "torch.slice_scatter(h[1:], y[:1], 0, 0, 1)",
    ],
)
def test_an_operator_that_could_be_told_from_a_call_stays_between_regions(call, plugin):
    compiled, eager = around(call)
    warm(compiled, *inputs(3, 5))
    x, y = inputs(3, 5)
    results = []
    with runs_compiled(regions=2):
        for function in compiled, eager:
            torch.manual_seed(1)
            written = y.clone()
            results.append((function(x, written), written, torch.rand(1)))
    assert_same(*results)


def test_an_excluded_operator_is_called_too(monkeypatch):
    monkeypatch.setenv("TORCHGRAFT_EXCLUDE", "softmax")
    torchgraft.enable(strict=True)
    compiled, _ = around("h.softmax(-1)")
    x, y = inputs(3, 5)
    warm(compiled, x, y)
    with runs_compiled(regions=1), torch.profiler.profile() as profile:
        compiled(x, y)
    assert "aten::softmax" in {event.name for event in profile.events()}


def test_explain_lists_the_call_with_its_reason_and_its_time():
    def f(x):
        return (x * 2).sort()[0] + 1

    report = torchgraft.explain(script(f), torch.randn(300, 300))
    (left_out,) = report.left_out
    assert (len(report.regions), left_out.operator) == (1, "aten::sort")
    assert (left_out.reason, left_out.seconds > 0) == ("not a supported operator", True)
    assert "aten::sort" not in report.regions[0].operators


def test_threads_share_a_plan_with_calls(plugin):
    compiled, eager = around("h.cumprod(0).tanh().sort()[0]")
    warm(compiled, *inputs(30, 50))
    requests = [inputs(30, 50) for _ in range(200)]
    with runs_compiled(regions=200), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda request: compiled(*request), requests))
    assert_same(results, [eager(*request) for request in requests])
