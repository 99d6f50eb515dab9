"""The tools on models that write to their inputs, buffers and attributes."""

import copy

import pytest
import torch

import torchgraft
from python_tests.checks import assert_same, script
from python_tests.faults import registered
from python_tests.test_state import WRITES, Cache, Stream, arguments, function_of, through_dicts
from python_tests.tools import scripted


@pytest.mark.parametrize("body", WRITES.strip().splitlines())
def test_writes_to_inputs(body):
    (function, _), inputs = function_of(body), arguments(4, 6)
    before = copy.deepcopy(inputs)
    verification, explanation = torchgraft.verify(function, *inputs), torchgraft.explain(function, *inputs)
    assert (verification.ok, verification.compiled_calls) == (True, verification.calls - 1)
    assert ([one.runs for one in explanation.regions], explanation.guard_misses) == ([1], [])
    assert_same(inputs, before)


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda: scripted(Stream()), lambda: (torch.randn(1, 4, 5),)),
        (lambda: scripted(Cache()), lambda: (torch.randn(2, 1, 16), 7)),
        (lambda: script(through_dicts), lambda: ({"x": torch.randn(5), "y": torch.randn(5)},)),
    ],
    ids=["attributes", "buffers", "dict"],
)
def test_writes_to_state(make, inputs):
    model, inputs = make(), inputs()
    report = torchgraft.verify(model, *inputs)
    assert (report.ok, report.failed_calls) == (True, 0)
    assert report.compiled_calls >= report.calls - 1
    explanation = torchgraft.explain(model, *inputs)
    assert explanation.regions
    assert not explanation.guard_misses
    for comparison in torchgraft.bench(model, *inputs, seconds=0).comparisons:
        assert (comparison.is_compiled, comparison.difference) == (True, None)


def test_a_wrong_write_to_an_input_is_found():
    function, _ = function_of("x.copy_(y.sin()); return y + 1")
    with registered("sin(x)", "cos(x)"):
        assert torchgraft.verify(function, *arguments(4, 6)).difference.startswith("after the call, input[0]")


def test_a_wrong_write_to_a_cache_that_no_output_reads_is_found():
    class Unread(Cache):
        def forward(self, x, at: int):
            self.values[:, at] = x.cos()[:, 0]
            return x * 2

    with registered("cos(x)", "sin(x)"):
        report = torchgraft.verify(scripted(Unread()), torch.randn(2, 1, 16), 7)
    assert report.difference.startswith("after the call, attribute['values'][0, 7, 0]")


def test_a_region_that_writes_is_replayed_with_one_write():
    """With no tolerance, a sum in another order counts as a fault."""
    function, _ = function_of("x.add_(1); return (x * y).sum(-1)")
    report = torchgraft.verify(function, *arguments(64, 999), rtol=0, atol=0)
    assert report.region.difference.startswith("its result[0]")
    assert report.largest_error < 1e-3


def test_bench_gives_each_call_the_inputs_as_they_were():
    function, _ = function_of("i.add_(1); return x[i] * 2")
    inputs = torch.randn(4, 6), torch.randn(4, 6), torch.tensor([0, 1, 2])
    (comparison,) = torchgraft.bench(function, *inputs, seconds=0).comparisons
    assert (comparison.is_compiled, comparison.difference) == (True, None)


class Resettable(Stream):
    def forward(self, x):
        return (x * self.weight.sum()).tanh() + self.tail.sum()

    @torch.jit.export
    def reset(self, tail):
        self.tail = tail


def test_no_method_is_lost_by_advice_or_by_the_frozen_copy():
    model, x = scripted(Resettable()), torch.randn(8)
    assert not any("freez" in one.lower() for one in torchgraft.explain(model, x).advice)
    report = torchgraft.bench(model, x, seconds=0)
    assert [one.is_compiled for one in report.comparisons] == [True, True]
    assert "preserved_attrs=['reset']" in report.notes[0]


def test_calls_that_raise_on_both_sides_are_counted():
    class Full(Stream):
        def forward(self, x):
            self.calls += 1
            assert self.calls <= 6, "the cache is full"
            return x.tanh() + 1

    report = torchgraft.verify(scripted(Full()), torch.randn(8))
    assert (report.ok, report.failed_calls, report.compiled_calls > 0) == (True, 3, True)
    assert "3 of the calls raised the same error" in str(report)
