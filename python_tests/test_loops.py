"""A region can leave a loop next to the node that takes its result. The loop must still see its variables.

Each function uses the loop's constants again, such as True. Otherwise the interpreter drops them after the
loop, which hides the fault.
"""

import torch

from python_tests.checks import assert_same, runs_compiled, runs_original, script, warm


def test_a_loop_keeps_a_tensor_that_the_region_after_it_also_reads(plugin):
    def f(x, rounds: int):
        y = x
        for _ in range(rounds):
            y = y.expand_as(x)
        return x * 2 + y, True

    x = torch.randn(4)
    function = warm(script(f), x, 2)
    with runs_compiled():
        assert_same(function(x, 2), f(x, 2))


def test_an_optional_does_not_turn_into_none_in_the_second_round(plugin):
    def f(x, floor: torch.Tensor | None, rounds: int):
        y = x
        for _ in range(rounds):
            y = torch.clamp(y - 1, floor, x)
        return torch.clamp(x, floor) + y, True

    x, floor = torch.arange(4.0), torch.zeros(4)
    function = warm(script(f), x, floor, 2)
    with runs_compiled():
        assert_same(function(x, floor, 2), f(x, floor, 2))


def test_a_loop_inside_a_branch_keeps_its_tensor(plugin):
    def f(x, rounds: int):
        y = x
        if rounds < 1:
            y = x.t()
        else:
            while bool(y.max() < rounds):
                y = y + x
        return x * 2 + y, True, rounds, 9223372036854775807  # The most rounds that a while loop has.

    x = torch.full((4,), 0.25)
    function = warm(script(f), x, 2)
    with runs_compiled():
        assert_same(function(x, 2), f(x, 2))


def test_a_loop_among_the_original_nodes_of_a_region_keeps_its_tensor(plugin):
    def f(x):
        scale = 1
        for _ in range(x.size(0)):
            scale += x.dim()
        return (x * scale).sum(0, True), torch.searchsorted(x, x)

    function = warm(script(f), torch.randn(3))
    x = torch.arange(3, dtype=torch.int16)
    with runs_original():
        assert_same(function(x), f(x))


def test_a_recurrent_layer_in_a_loop_is_compiled_in_its_body(plugin):
    def repeated(x, state, weight, rounds: int):
        for _ in range(rounds):
            x = torch.rnn_tanh(x, state, [weight, weight], False, 1, 0.0, False, False, False)[0]
        return x

    inputs = torch.randn(3, 2, 4), torch.randn(1, 2, 4), torch.randn(4, 4) / 4, 3
    compiled = warm(script(repeated), *inputs)
    compiled(*inputs)
    with runs_compiled():
        assert_same(compiled(*inputs), repeated(*inputs))
