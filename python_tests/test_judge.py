"""The fuzzer's judge excuses rounding, and nothing else."""

import pytest
import torch

from python_tests.fuzzing.judge import difference, observe, unoptimized
from python_tests.fuzzing.program import Input, Program

pytestmark = pytest.mark.filterwarnings("ignore")


def verdict(right, other, values):
    """What the judge says when `other` stands in for `right`. Both are expressions of a0."""
    inputs = (Input("a0", torch.float32, ((20, 30),), values=values),)
    programs = [Program(0, inputs, ((1, 0.5, True),), (f"v0 = {one}",), ("v0",)) for one in (other, right)]
    got, want = (observe(unoptimized(one), one.arguments(0)) for one in programs)
    return difference(programs[1], unoptimized(programs[1]), 0, got, want)


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [
        ("a0 + 1", "(a0.t().contiguous() + 1).t()", "strides"),
        ("a0.contiguous()", "a0.clone()", "shared memory"),
        ("a0[20]", "a0[19]", "error"),
        ("a0 + torch.rand([1]) * 0", "a0 + torch.zeros([1])", "random stream"),
        ("a0 * 0.5", "torch.where(a0.abs() < 1e-38, a0 * 0, a0 * 0.5)", "values"),
        ("a0 * 2 >= 1", "a0 * 2 > 1", "values"),
        ("a0.exp()", "a0.exp().clamp_max(1e38)", "values"),
        ("a0.exp()", "torch.where(a0 == 88.5, inf, a0.exp())", "values"),
        ("(a0.tanh() * 3.7).long()", "(a0.tanh() * 3.7).long() + (a0 == 0.5)", "values"),
        ("a0 * 3.7", "a0 * 3.7001", "values"),
    ],
)
def test_a_wrong_answer_is_named(right, wrong, kind):
    assert verdict(right, wrong, "special").startswith(kind)


@pytest.mark.parametrize(
    ("right", "other"),
    [
        ("(a0 - a0.mean()).sum()", "(a0 - a0.mean()).flip(0).t().contiguous().sum()"),
        ("a0 * 3.7 - (a0 * 3.7 + 1e-3)", "(a0.double() * 3.7 - (a0 * 3.7 + 1e-3)).float()"),
    ],
)
def test_rounding_in_an_ill_conditioned_program_is_excused(right, other):
    assert verdict(right, other, "normal") is None
