"""Views, concatenation, gathers and in-place operators inside regions."""

import pytest
import torch
import torch.nn.functional as F

import torchgraft
from python_tests.checks import assert_same, check_compiles_whole, counted, runs_compiled, script, warm

LAYOUTS = {
    "contiguous": lambda: torch.randn(4, 6, 10),
    "permuted": lambda: torch.randn(10, 4, 6).permute(1, 2, 0),
    "sliced": lambda: torch.randn(5, 12, 13)[1:, ::2, 3:],
    "expanded": lambda: torch.randn(4, 1, 10).expand(4, 6, 10),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_are_index_arithmetic(layout, plugin):
    def f(x):
        y = x * 2
        first, second = y.chunk(2, -1)
        return (
            y[1:, ::2, -3:] + y[2, :3, 0].unsqueeze(1),
            y.permute(2, 0, 1).reshape(5, -1) - 1,
            y.transpose(0, 2).flatten(1).unflatten(0, (2, 5)).neg(),
            x.narrow(1, 2, 1).squeeze(1).t().expand(3, 10, 4) * 3,
            (first * second).contiguous().view(x.size(0) * x.size(1), -1) + x.size(2),
            y[:, 5:2] + 1,
        )

    check_compiles_whole(f, LAYOUTS[layout]())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cat_promotes_and_nests(layout, plugin):
    def f(x, n):
        inner = torch.cat([x[..., :1], x.sin(), x[..., :0], x], -1)
        return torch.cat([inner, n.expand(4, 1, 21)], 1) * 2, torch.cat([x, x.double()])

    check_compiles_whole(f, LAYOUTS[layout](), torch.arange(21))


def test_returned_views_alias_as_in_eager(plugin):
    def f(x):
        y = x * 2
        row, column, sizes = x[1], y[:, 0], y.size()
        return row, column, y, x.float(), sizes, y + row

    x = torch.randn(3, 4)
    compiled = warm(script(f), x)
    with runs_compiled(regions=1):
        row, column, y, same, sizes, _ = outputs = compiled(x)
    assert_same(outputs[:4], f(x)[:4])
    assert (row._base is x, column._base is y, same is x, list(sizes)) == (True, True, True, [3, 4])
    column.zero_()
    assert y._version == 1


def test_unseen_writes_are_compiled(plugin):
    def f(x, wide):
        y = x.t() * 2
        before = y + 1
        y.relu_().add_(wide)
        return before, F.dropout(y, 0.5, False).mul_(before)

    check_compiles_whole(f, torch.randn(3, 5), torch.randn(5, 3).double())


def test_writes_to_inputs_and_viewed_tensors_are_seen(plugin):
    def f(x):
        y = x * 2
        view = y[0]
        y.add_(1)
        x.mul_(y)
        return view * 3, x + y

    compiled = warm(script(f), torch.randn(2, 3))
    mine = torch.randn(2, 3)
    theirs = mine.clone()
    with runs_compiled():
        assert_same((compiled(mine), mine, mine._version), (f(theirs), theirs, theirs._version))


def test_run_time_numbers_and_offsets_share_one_plan(plugin):
    def f(x, t: int, scale: float):
        return (x[t] * scale + t).masked_fill(x[0] > 0, scale)

    compiled, x = script(f), torch.randn(40, 5)
    for t in range(-40, 40):
        assert_same(compiled(x[1:], t // 2, t / 7), f(x[1:], t // 2, t / 7))
    stats = torchgraft.stats()
    assert (stats["plans_compiled"], stats["fallback_calls"]) == (1, 0)
    with pytest.raises((RuntimeError, IndexError), match="out of range"):
        compiled(x[1:], 39, 1.0)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_embedding(dtype, width, every_isa):
    def f(table, indices):
        return F.embedding(indices.t(), table) * 2, F.embedding(indices[0, 0], table.abs())

    check_compiles_whole(f, torch.randn(9, width), torch.randint(9, (21, 3), dtype=dtype))


@pytest.mark.parametrize("bad", [-1, 9, 2**40])
@pytest.mark.parametrize("place", [0, 20])
def test_a_bad_index_raises_even_if_its_row_is_unused(bad, place, plugin):
    def f(table, indices):
        return F.embedding(indices, table)[:4] * 2

    table, indices = torch.randn(9, 4), torch.randint(9, (21,))
    compiled = warm(script(f), table, indices)
    indices[place] = bad
    with counted() as risen, pytest.raises((RuntimeError, IndexError), match="index out of range in self"):
        compiled(table, indices)
    assert (risen["compiled_calls"], risen["fallback_calls"]) == (0, 1)
    indices[place] = 0
    with runs_compiled():
        assert_same(compiled(table, indices), f(table, indices))


def test_unsafe_pieces_share_memory_but_no_base_or_version(plugin):
    def f(x):
        y = x * 2
        first, second = y.unsafe_chunk(2, 1)
        return y, first, x.unsafe_split(2)[1], first.sigmoid() * second

    compiled = warm(script(f), torch.randn(3, 4))
    for x in torch.randn(3, 4), torch.randn(4, 10), torch.randn(3, 6):
        with runs_compiled(regions=1):
            y, first, rows, _ = outputs = compiled(x)
        assert_same(outputs, f(x))
        assert (first._base, rows._base) == (None, None)
        assert (first.data_ptr(), rows.data_ptr()) == (y.data_ptr(), x[2].data_ptr())
        first.zero_()
        assert (first._version, y._version) == (1, 0)


def test_a_meshgrid_is_made_of_views(plugin):
    def f(x, y):
        across, down = torch.meshgrid([x, y], indexing="xy")
        return across, down * across

    compiled = warm(script(f), torch.randn(3), torch.randn(4))
    for sizes in (3, 4), (5, 9), (7, 2), (1, 6):
        x, y = map(torch.randn, sizes)
        with runs_compiled(regions=1):
            outputs = compiled(x, y)
        assert_same(outputs, f(x, y))
        assert outputs[0]._base is x
    with pytest.raises(RuntimeError, match="same dtype"):
        compiled(x, y.double())
