"""Writes to inputs, buffers, views, attributes and dicts happen inside a plan, as if the nodes had run."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torchgraft
from python_tests.checks import assert_same, counted, last_operators, runs_compiled, script, warm

# Each is the body of a function of a matrix `x`, another `y`, and a vector `i` of indices.
WRITES = """
x.add_(y); return x * 2
x.copy_(y * 2); return x
old = x * 1.5; x.mul_(0.5).add_(y, alpha=2); return old, x + 1, x[1]
old = x.clone(); x.copy_(y); y.copy_(old); return x - y
x[0] = y[1] * 2; x[1:, 2] = 7.0; return x.sum(0)
x[:, :2] += y[:, 1:3].exp(); return x.t() * y.t()
x.t()[1].zero_(); y.view(-1)[::2].fill_(3); return x + y
x.index_copy_(0, i, y[i] * 2); return y + 1
x.index_add_(0, i, y[i]); return x * y
x[i] = y[0] + 1; x[0] += 1; return x.relu()
x[y > 0] = 0.0; return x + 1
z = x * 2; row = z[0]; z.relu_(); return row, z, row + 1
z = x + y; z[:, :2] = z[:, :2].sigmoid() * 2; z[:, 2:] = z[:, 2:].square() + z[:, :1]; return z
z = torch.zeros_like(x); z[0] = x[1]; z[1] = y[0]; z[2:, 1] += 1; return z @ y.t()
z = x - y; a, b = z.chunk(2, 1); a.neg_(); return torch.cat([b, a], 1), z
z = x * y; parts = [z, x]; z.view(-1)[3:5] = 1.0; return torch.stack(parts), z
z = (x * 2).t(); z.contiguous().add_(1); z.detach().mul_(3); return z
"""


def function_of(body):
    source = "def f(x, y, i):\n" + "".join(f"    {line.strip()}\n" for line in body.split(";"))
    reference = torch.jit.CompilationUnit(source).f

    def unoptimized(*args):  # Python would count the versions of `x[0] += 1` differently.
        with torch.jit.optimized_execution(False):
            return reference(*args)

    return torch.jit.CompilationUnit(source).f, unoptimized


def observed(function, *args):
    """The results and the arguments afterwards, with their versions and who shares memory with whom."""
    results = function(*args)
    tensors = [*(results if isinstance(results, tuple) else [results]), *args]
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return tensors, [tensor._version for tensor in tensors], [storages.index(one) for one in storages]


def arguments(rows, columns):
    return torch.randn(rows, columns), torch.randn(rows, columns), torch.randperm(rows)[:3]


@pytest.mark.parametrize("body", WRITES.strip().splitlines())
def test_a_write_is_part_of_the_one_plan(body, plugin):
    compiled, eager = function_of(body)
    compiled(*arguments(4, 6))
    for sizes in (4, 6), (9, 20), (5, 34):
        args = arguments(*sizes)
        want = observed(eager, *copy.deepcopy(args))
        with runs_compiled(regions=1):
            got = observed(compiled, *copy.deepcopy(args))
        assert_same(got, want)
    assert not [name for name in last_operators() if name.endswith("_")]


def test_a_bad_index_after_a_write_leaves_it_done_once(plugin):
    compiled, _ = function_of("x.add_(1); y.mul_(2); return (x * y)[i]")
    warm(compiled, *arguments(4, 6))
    x, y = torch.zeros(4, 6), torch.ones(4, 6)
    with pytest.raises(RuntimeError, match="out of bounds"):
        compiled(x, y, torch.tensor([0, 9, 1]))
    assert (x.unique().tolist(), y.unique().tolist(), x._version) == ([1], [2], 1)


def test_a_bad_index_before_a_write_leaves_it_undone(plugin):
    compiled, _ = function_of("z = y[i]; x.add_(1); return z * 2")
    warm(compiled, *arguments(4, 6))
    x = torch.zeros(4, 6)
    with pytest.raises(RuntimeError, match="out of bounds"):
        compiled(x, x + 1, torch.tensor([0, 9, 1]))
    assert (x.unique().tolist(), x._version) == ([0], 0)


@pytest.mark.parametrize(
    "second",
    [lambda x: x[:4], lambda x: x[1:], lambda x: torch.from_numpy(x.numpy())[1:]],
    ids=["same elements", "overlapping", "through numpy"],
)
def test_arguments_that_share_memory_see_each_others_writes(second, plugin):
    compiled, eager = function_of("x.add_(1); return y * 2 + x")
    warm(compiled, *arguments(4, 6))
    whole = torch.randn(5, 6)
    results = [
        f(base[:4], second(base), whole) for f, base in ((compiled, whole.clone()), (eager, whole.clone()))
    ]
    assert_same(*results)


def test_one_tensor_under_two_names_is_compiled(plugin):
    compiled, _ = function_of("x.add_(1); y.mul_(2); return x + y")
    warm(compiled, *arguments(4, 6))
    x = torch.zeros(4, 6)
    with runs_compiled(regions=1):
        assert compiled(x, x, x).unique().tolist() == [4]
    assert x._version == 2


def test_what_aten_refuses_to_write_is_refused(plugin):
    compiled, _ = function_of("x.add_(y * 2); return x + 1")
    _, y, i = arguments(4, 6)
    warm(compiled, y.clone(), y, i)
    with torch.inference_mode():
        frozen = y.clone()
        with runs_compiled():
            assert_same(compiled(frozen, y, i), y * 3 + 1)
    with pytest.raises(RuntimeError, match="inference tensor"):
        compiled(frozen, y, i)
    with pytest.raises(RuntimeError, match="more than one element"):
        compiled(torch.zeros(6).expand(4, 6), y, i)


class Stream(nn.Module):
    """Keeps the end of its input in an attribute, and counts its calls."""

    def __init__(self):
        super().__init__()
        self.weight, self.tail, self.calls = torch.randn(4, 4, 3) / 4, torch.zeros(1, 4, 2), 0

    def forward(self, x):
        x = torch.cat([self.tail, x], 2)
        self.tail = x[:, :, -2:]
        self.calls += 1
        return F.conv1d(x, self.weight).tanh() + self.tail.sum()


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("strict", [False, True])  # Without it, the safety net runs the nodes again.
def test_attributes_are_set_by_the_one_plan(is_shared, strict):
    torchgraft.enable(strict=strict, background=False)
    first = Stream()
    eager = nn.Sequential(first, first if is_shared else Stream(), Stream())
    compiled = torch.jit.script(copy.deepcopy(eager))
    if is_shared:
        compiled._c.setattr("1", compiled._c.getattr("0"))
    for call in range(20):
        x = torch.randn(1, 4, 5)
        with counted() as risen:
            assert_same(compiled(x), eager(x))
        assert call == 0 or (risen["compiled_calls"] > 0 and risen["fallback_calls"] == 0)
    states = [
        [(layer.tail, layer.calls) for layer in (model._modules["0"], model._modules["2"])]
        for model in (compiled, eager)
    ]
    assert_same(*states)


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(2, 600, 16))
        self.register_buffer("values", torch.zeros(2, 600, 16))

    def forward(self, x, at: int):
        self.keys[:, at : at + 1] = x.sin()
        self.values[:, at] = x.cos()[:, 0]
        return (x @ self.keys[:, : at + 1].transpose(1, 2)).softmax(-1) @ self.values[:, : at + 1]


def test_a_large_cache_is_written_by_one_plan_and_read_in_place_by_the_next(plugin):
    eager, compiled = Cache(), torch.jit.script(Cache())
    with counted() as risen:
        for at in range(40):
            x = torch.randn(2, 1, 16)
            assert_same(compiled(x, at), eager(x, at))
    assert (risen["compiled_calls"], risen["fallback_calls"]) == (2 * 39, 0)
    assert not {"copy_", "slice", "select"} & set(last_operators())
    assert_same([compiled.keys, compiled.values, compiled.keys._version], [eager.keys, eager.values, 40])


def through_dicts(data: dict[str, Tensor]):
    data["scaled"] = data["x"] * 2
    local = {"a": data["scaled"].sin()}
    local["b"] = local["a"] + data["y"]
    if "shift" in data:
        local["b"] = local["b"] + data["shift"]
    data["x"] = local["b"].exp()
    return {"sum": data["x"] + data["scaled"], "a": local["a"]}


def test_tensors_pass_through_dicts_inside_one_plan(plugin):
    def calls(data: dict[str, Tensor]):
        return through_dicts(data), data

    compiled = script(calls)
    data = {name: torch.randn(5, 3) for name in ("x", "y", "shift")}
    compiled(dict(data))
    for keys in ("x", "y", "shift"), ("y", "x"):
        with runs_compiled(regions=1):
            got = compiled({key: data[key] for key in keys})
        for ours, theirs in zip(got, calls({key: data[key] for key in keys}), strict=True):
            assert_same(list(ours.items()), list(theirs.items()))
    with pytest.raises(RuntimeError, match="KeyError: y"):
        compiled({"x": data["x"]})
