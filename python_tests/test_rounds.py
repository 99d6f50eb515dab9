"""A script's own `for` loop runs as a loop of the plan, for any number of rounds."""

import pytest
import torch
from torch import Tensor

from python_tests.checks import assert_same, counted, last_operators, runs_compiled, script


def carries_a_state(x, w):
    h = torch.zeros(x.size(1), w.size(0))
    for t in range(x.size(0)):
        h = torch.tanh(x[t] + h @ w.t())
    return h


def stacks_its_outputs(x, w):
    h, outputs = x[0] * 0, []
    for t in range(x.size(0)):
        h = torch.sigmoid(h @ w + x[t])
        outputs.append(h * t)
    return torch.stack(outputs, 1), torch.cat(outputs, -1) + 1, h


def goes_backwards(x, w):
    h, outputs = torch.ones_like(x[0]), []
    for t in range(x.size(0) - 1, -1, -1):
        h = (h * w[0] + x[t] - x[t - 1]).relu_()
        outputs.append(h)
    return torch.stack(outputs), h


def fills_rows(x, w):
    y, level = torch.zeros_like(x), x[:, 0] * 0
    for t in range(x.size(1)):
        level = 0.9 * level + x[:, t] * w[0]
        y[:, t, :] = level
    return y


def cell(x, state: tuple[Tensor, Tensor], w):
    keep, add = (torch.cat([x, state[0]], 1) @ torch.cat([w, w.t()]).repeat(1, 2)).chunk(2, 1)
    c = keep.sigmoid() * state[1] + add.tanh()
    return c.tanh(), (c.tanh(), c)


def has_a_cell(x, w):
    inputs, state = x.unbind(0), (x[0] * 0, x[0] * 0 + 1)
    outputs = torch.jit.annotate(list[Tensor], [])
    for i in range(len(inputs)):
        out, state = cell(inputs[i], state, w)
        outputs += [out]
    return torch.stack(outputs), state[1]


@pytest.mark.parametrize("f", [carries_a_state, stacks_its_outputs, goes_backwards, fills_rows, has_a_cell])
def test_the_loop_is_inside_one_plan(f, every_isa):
    compiled, w = script(f), torch.randn(19, 19) / 8
    compiled(torch.randn(11, 3, 19), w)
    with counted() as risen:
        for sizes in (11, 3), (23, 5), (1, 1), (2, 2), (70, 9), (8, 16):
            x = torch.randn(*sizes, 19) / 4
            with runs_compiled(regions=1):
                got = compiled(x, w)
            want = f(x, w)
            assert_same(got, want)
            versions = [
                [part._version for part in (one if isinstance(one, tuple) else [one])] for one in (got, want)
            ]
            assert versions[0] == versions[1]
    assert "Loop" not in last_operators()
    assert risen["plans_compiled"] + risen["cache_hits"] <= 4


def test_a_loop_past_the_end_raises_after_the_rounds_before_it(plugin):
    def f(x, y, rounds: int):
        for t in range(rounds):
            y[t] = x[t] * 2
        return y

    compiled, x = script(f), torch.randn(9, 4)
    compiled(x, torch.zeros(12, 4), 9)
    with runs_compiled(regions=1):
        assert_same(compiled(x, torch.zeros(12, 4), 7), f(x, torch.zeros(12, 4), 7))
    y = torch.zeros(12, 4)
    with pytest.raises(RuntimeError, match="out of range"):
        compiled(x, y, 11)
    assert_same(y[:9], x * 2)


def test_a_loop_whose_state_grows_keeps_a_region_for_its_body(plugin):
    def f(x):
        h = x[:1]
        for t in range(x.size(0)):
            h = torch.cat([h, x[t] * 2 + h[-1:]])
        return h

    compiled, x = script(f), torch.randn(6, 4)
    compiled(x)
    with counted() as risen:
        assert_same(compiled(x), f(x))
    assert risen["compiled_calls"] >= 6
