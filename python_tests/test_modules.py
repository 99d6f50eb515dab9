"""Library modules and control flow, as they come out of torch.jit.script, trace and load."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torchgraft
from python_tests.checks import (
    assert_same,
    check_compiles_whole,
    last_operators,
    runs_compiled,
    script,
    warm,
)
from torchgraft._core.jit import reloaded


class SelfAttention(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.attention = nn.MultiheadAttention(32, 4, **options)

    def forward(self, x, padding):
        return self.attention(x, x, x, key_padding_mask=padding)


class Encoder(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(32, 4, 48, **options)

    def forward(self, x, padding):
        return self.layer(self.layer(x, src_key_padding_mask=padding))


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru, self.norm = nn.LSTMCell(32, 10), nn.GRUCell(10, 7), nn.BatchNorm1d(10)

    def forward(self, x, padding):
        h, c = self.lstm(x[1], self.lstm(x[0]))
        return self.gru(self.norm(h)), c


MODULES = {
    "attention": lambda: SelfAttention(batch_first=True),
    "attention, time first": SelfAttention,
    "encoder": lambda: Encoder(batch_first=True),
    "encoder, norm first": lambda: Encoder(batch_first=True, norm_first=True, activation="gelu"),
    "encoder, time first": Encoder,
    "cells": Cells,
}


# A traced cell writes in place to views of its gates, which is left to ATen.
FORMS = [
    (name, form)
    for name in MODULES
    for form in ("scripted", "traced", "frozen")
    if (name, form) != ("cells", "traced")
]


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_library_modules_are_one_region(name, form, plugin):
    model = MODULES[name]().eval()
    args = torch.randn(6, 6, 32), torch.arange(6) > torch.randint(6, (6, 1))
    with torch.no_grad():
        saved = torch.jit.trace(model, args) if form == "traced" else torch.jit.script(model)
        loaded = warm(reloaded(torch.jit.freeze(saved) if form == "frozen" else saved), *args)
        assert set(last_operators()) <= {
            "Region",
            "GetAttr",
            "TupleConstruct",
            "Uninitialized",
            "is_grad_enabled",
            "is_autocast_enabled",
        }
        with runs_compiled(regions=1):
            got = loaded(*args)
        torch.testing.assert_close(got, model(*args))


def test_identity_of_inputs_is_guarded(plugin):
    def f(x, y):
        return x * 2 if x is y else x - y

    x, y = torch.randn(3), torch.randn(3)
    compiled = warm(script(f), x, x)
    with runs_compiled(regions=2):
        assert_same((compiled(x, y), compiled(y, y)), (f(x, y), f(y, y)))


def test_a_failed_check_raises_its_own_message(plugin):
    def f(x):
        y = x * 2
        if y.dim() != 2:
            raise ValueError(f"expected a matrix, not {y.dim()} dimensions")
        assert y.size(0) < 5, "too many rows"
        return y + 1

    check_compiles_whole(f, torch.randn(2, 3))
    compiled = warm(script(f), torch.randn(2, 3))
    with pytest.raises(torch.jit.Error, match="ValueError: expected a matrix, not 1 dimensions"):
        compiled(torch.randn(3))
    with pytest.raises(torch.jit.Error, match="too many rows"):
        compiled(torch.randn(7, 3))


def test_a_branch_that_writes_to_an_input_is_compiled_when_it_is_taken(plugin):
    def f(x):
        y = x.sin()
        if x.size(0) > 3:
            x.add_(y)
        return x * y

    compiled = warm(script(f), torch.randn(2))
    mine = torch.randn(5)
    theirs = mine.clone()
    with runs_compiled(regions=1):
        assert_same((compiled(mine), mine), (f(theirs), theirs))


def test_a_data_dependent_branch_has_a_plan_for_each_way(plugin):
    def f(x):
        return (x.exp() if bool(x.sum() > 0) else x.abs()) + 1

    compiled = warm(script(f), torch.ones(3))
    for x in (torch.ones(3), -torch.ones(3)):
        with runs_compiled():
            assert_same(compiled(x), f(x))


def test_traced_size_arithmetic_follows_the_input(plugin):
    def f(x):
        half = x.size(-1) // 2
        return (x * 2)[..., half:].reshape(x.size(0) * half) / half, half

    traced = warm(torch.jit.trace(f, torch.randn(3, 4)), torch.randn(3, 4))
    for x in (torch.randn(3, 4), torch.randn(2, 10)):
        with runs_compiled(regions=1):
            got, half = traced(x)
        assert_same((got, int(half)), f(x))
        half.zero_()


def test_state_in_attributes_and_a_counter_need_few_plans(plugin):
    class Stream(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix, self.state, self.calls = nn.Linear(8, 8), torch.zeros(8), 0

        def forward(self, x):
            for t in range(x.size(0)):
                self.calls += 1
                self.state = F.layer_norm(self.mix(x[t]) + self.state / self.calls, [8])
                if self.calls % 3 == 0:
                    self.state = self.state * 0.5
            return self.state + 1

    model = Stream()
    scripted = reloaded(torch.jit.script(model))
    with torch.no_grad():
        for _ in range(30):
            x = torch.randn(11, 8)
            assert_same(scripted(x), model(x))
    stats = torchgraft.stats()
    assert stats["compiled_calls"] > 0
    assert stats["fallback_calls"] == 0
    assert stats["plans_compiled"] <= 2 * stats["regions"]


def test_a_branch_that_was_not_profiled_may_set_an_attribute(plugin):
    class Resettable(nn.Module):
        def __init__(self):
            super().__init__()
            self.state = torch.ones(4)

        def forward(self, x, reset: bool):
            y = x * 2
            if reset:
                self.state = y + 1
            return y * self.state

    model, x = Resettable(), torch.randn(4)
    scripted = warm(reloaded(torch.jit.script(model)), x, False)
    with runs_compiled():
        assert_same(scripted(x, True), model(x, True))


def test_a_branch_that_was_not_profiled_may_change_a_list(plugin):
    def f(x, grows: bool):
        sizes = [1]
        y = x * 2
        if grows:
            y = y + 1
            sizes.append(2)
        return y * len(sizes + sizes)

    x = torch.randn(4)
    with runs_compiled():
        compiled = warm(script(f), x, False)
    assert_same(compiled(x, True), f(x, True))


def test_an_awaited_method_may_set_an_attribute(plugin):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.count = 0

        def bump(self, x):
            self.count += 1
            return x

        def forward(self, x, waits: bool):
            pending = torch.jit._awaitable(self.bump, x)
            if waits:
                x = torch.jit._awaitable_wait(pending) + self.count
            return x

    counter = torch.jit.script(Counter())
    with runs_compiled():
        assert [counter(torch.zeros(1), True).item() for _ in range(4)] == [1, 2, 3, 4]


def test_a_tuple_of_numbers_in_an_attribute_leaves_one_region(plugin):
    class Coder(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights, self.sides = (10.0, 5.0), (2, 3)

        def forward(self, x):
            y = x.exp()
            first, second = self.weights
            if self.training:
                return y[: self.sides[0]] / first
            return y[: self.sides[1]] / second

    x = torch.randn(5)
    for source in Coder(), Coder().eval():
        model = warm(reloaded(torch.jit.script(source)), x)
        with runs_compiled(regions=1):
            assert_same(model(x), source(x))


def test_lists_that_are_appended_to_leave_one_region(plugin):
    def f(x):
        parts, sizes = [x * 2], [x.size(1)]
        first = torch.cat(parts).reshape(sizes + [-1])
        parts.append(x.tanh())
        sizes.append(-1)
        return first, torch.cat(parts).reshape(sizes) + 1, parts, sizes

    compiled = warm(script(f), torch.randn(2, 3))
    for x in torch.randn(2, 3), torch.randn(4, 5), torch.randn(6, 7):
        with runs_compiled(regions=1):
            assert_same(compiled(x), f(x))


def test_an_append_is_seen_through_every_name_of_its_list(plugin):
    def f(x, outer: list[int], own: bool):
        y = x * 2
        sizes = [1] if own else outer
        held = (sizes, y)
        sizes.append(y.size(0))
        return y.repeat(held[0]) + 1, held

    compiled, x = script(f), torch.randn(3)
    for own in True, True, True, False, False:
        ours, theirs = torch.jit.script([2]), [2]
        assert_same(compiled(x, ours, own), f(x, theirs, own))
        assert list(ours) == theirs


def test_a_traced_size_that_goes_through_a_float(plugin):
    def f(x):
        side = (x.size(0) ** 0.5).to(torch.int64)
        return (x * 2).reshape(side, side) + 1

    x = torch.randn(16)
    compiled = warm(torch.jit.trace(f, x, check_trace=False), x)
    for side in 4, 5:
        x = torch.randn(side * side)
        with runs_compiled(regions=1):
            assert_same(compiled(x), x.reshape(side, side) * 2 + 1)


def test_a_branch_that_is_not_taken_may_hold_a_loop(plugin):
    def f(x, is_other: bool):
        y = x * 2
        if is_other:
            for i in range(x.dim()):
                y = y * x.size(i)
        return y + 1

    x = torch.randn(2, 3)
    compiled = warm(script(f), x, False)
    with runs_compiled(regions=1):
        assert_same(compiled(x, False), f(x, False))
    assert_same(compiled(x, True), f(x, True))
