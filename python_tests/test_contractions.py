"""`einsum` and `cdist`, at sizes that change."""

import pytest
import torch

from python_tests.checks import assert_same, compile_formulas, runs_compiled, runs_wholly_compiled, warm

# `x` has sizes [b, i, k], and `y` has [b, j, k].
FORMULAS = """
torch.einsum('bik,bjk,bi->jb', [x, y, x[..., 0]])
torch.einsum('bi,bj,bk->kjib', [x[..., 0], y[..., 1], x[:, 0]])
torch.ops.aten.einsum('bik,bjk,ck,cj->ci', [x, y, x[0], x[0] @ y[0].t()], path=[2, 3, 0, 2, 0, 1])
torch.einsum('bii,bjk->ki', [x @ x.mT, y]); torch.einsum('bii', [y @ y.mT]); torch.einsum('...k->k', [x]) * 2
torch.einsum('bik,bjk->ij', [x[:1], y[..., :1]]); torch.einsum('...k,...k,', [x, y[0, :1], y[0, 0, 0]])
torch.cdist(x, y); torch.cdist(x, y[0], 1.0); torch.cdist(x[:1], y, float('inf'))
"""


@pytest.mark.parametrize("formulas", FORMULAS.replace(".mT", ".transpose(1, 2)").strip().splitlines())
def test_each_is_compiled_at_every_size(formulas, every_isa):
    compiled, eager = compile_formulas(formulas)
    compiled(torch.randn(3, 4, 5), torch.randn(3, 6, 5))
    for b, i, j, k in (3, 4, 6, 5), (2, 7, 19, 3), (5, 30, 9, 17), (4, 4, 4, 4), (1, 3, 40, 2):
        x, y = torch.randint(-3, 4, (b, i, k)).float(), torch.randint(-3, 4, (b, j, k)).float()
        with runs_wholly_compiled("einsum|cdist"):
            got = compiled(x, y)
        assert_same(got, eager(x, y))


@pytest.mark.parametrize(
    "formula", ["torch.einsum('ii', [x * 2])", "torch.einsum('ij,ij,j', [x, y, y[0]])", "torch.cdist(x, y)"]
)
def test_sizes_that_stop_agreeing_raise_as_in_aten(formula, plugin):
    compiled, _ = compile_formulas(formula)
    with runs_compiled():
        for size in 3, 3, 4, 5:
            compiled(torch.ones(size, size), torch.ones(size, size))
    with pytest.raises(RuntimeError, match=r"subscript|same number of columns"):
        compiled(torch.ones(4, 6), torch.ones(4, 4))


def test_an_einsum_that_sums_nothing_returns_a_view(plugin):
    compiled, eager = compile_formulas("torch.einsum('ii->i', [x]); x * y + 1")
    x = torch.randn(4, 4)
    with runs_compiled():
        got = warm(compiled, x, x)(x, x)
    assert_same(got, eager(x, x))
    assert got[0]._base is x


@pytest.mark.parametrize("rows", [5, 40])
def test_distances_from_points_that_are_not_finite(rows, every_isa):
    compiled, eager = compile_formulas(
        "torch.cdist(x, y); torch.cdist(x, y, 1.0); torch.cdist(x, y, float('inf'))"
    )
    x, y = torch.randint(9, (rows, 3)).float(), torch.randint(9, (7, 3)).float()
    x[0, 1], x[1, 0], y[2, 0], x[2] = torch.nan, torch.inf, torch.inf, torch.nan
    with runs_compiled():
        assert_same(warm(compiled, x, y)(x, y), eager(x, y))
