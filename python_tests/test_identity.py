"""Plans know lists and Optionals by value. A script must not be able to tell."""

import pytest
import torch
from torch import nn

import torchgraft
from python_tests.checks import assert_same, runs_compiled, script, warm


def test_a_returned_size_list_is_fresh_each_time(plugin):
    def f(x):
        sizes = (x * 2).size()
        y = x + 1
        sizes.append(7)
        return y, sizes

    x = torch.randn(3)
    with runs_compiled():
        assert list(warm(script(f), x)(x)[1]) == [3, 7]


def test_a_list_that_a_branch_passes_on_is_still_the_same_list(plugin):
    def f(x, first: list[int], second: list[int]):
        y = x * 2
        chosen = first if y.size(0) > 1 else second
        y = y + 1
        chosen.append(5)
        return y, len(first)

    function, x = script(f), torch.randn(3)
    with runs_compiled():
        for _ in range(4):
            assert_same(function(x, [1], [2]), f(x, [1], [2]))


def test_a_list_inside_a_returned_list_is_fresh_each_time(plugin):
    def f(x):
        y = x * 2 + 1
        lists = [y.size(), x.size()]
        y = y * 3
        for one in lists:
            one.append(7)
        return y, lists

    function = script(f)
    with runs_compiled():
        assert [function(torch.ones(3))[1] for _ in range(4)] == [[[3, 7], [3, 7]]] * 4


def test_a_list_that_is_kept_in_an_attribute_is_still_the_same_list(plugin):
    class Keeper(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.chosen = [1], [2], [0]

        def forward(self, x):
            y = x + 1
            self.chosen = self.first if x.dim() == 1 else self.second
            return y

        @torch.jit.export
        def push(self):
            self.chosen.append(7)

    keeper = torch.jit.script(Keeper())
    with runs_compiled():
        for _ in range(4):
            keeper(torch.ones(2))
            keeper.push()
    assert list(keeper.first) == [1, 7, 7, 7, 7]


def test_a_list_or_string_that_passes_through_a_region_is_the_same_object(plugin):
    def f(x, sizes: list[int] | None, name: str):
        y = x * 2
        same = sizes if sizes is not None else [0]
        label = name if y.dim() == 1 else "other"
        return y + 1, same, label

    def caller(x, sizes: list[int], name: str):
        y, same, label = f(x, sizes, name)
        return y, same is sizes, label is name

    function = script(caller)
    with runs_compiled():
        assert [function(torch.ones(2), [1], "one")[1:] for _ in range(3)] == [(True, True)] * 3


def test_is_on_lists_and_sizes(plugin):
    def f(x, a: list[int], b: list[int]):
        return x + 1 if a is b else x * 3, x + 1 if x.size(0) is len(a) + 3 else x * 3

    function, one = script(f), torch.jit.script([1, 2])
    with runs_compiled():
        for x in map(torch.ones, (2, 2, 3, 4, 5)):
            assert_same(function(x, one, one), f(x, one, one))


@pytest.mark.parametrize("fuser", ["region", "nnc"])
def test_an_optional_that_starts_as_none_in_an_unrolled_loop(fuser):
    def f(x):
        total: torch.Tensor | None = None
        for _ in range(3):
            total = x * 2 + 1 if total is None else total * 2 + x
        return total

    x = torch.randn(4)
    with torchgraft.enabled(fuser=fuser, strict=True), runs_compiled():
        assert_same(warm(script(f), x)(x), f(x))
