"""Calls that differ from the one that was compiled."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import torchgraft
from python_tests.checks import assert_same, runs_compiled, runs_original, script, warm


def layer(x, w, b):
    return F.linear(x, w, b).relu()


@pytest.fixture(params=["region", "nnc"])
def compiled(request):
    """A warm function of x, and its eager twin."""
    torchgraft.enable(fuser=request.param, strict=True)
    model = nn.Sequential(nn.Linear(8, 5), nn.ReLU()).eval().requires_grad_(False)
    frozen = warm(torch.jit.freeze(torch.jit.script(model)), torch.randn(4, 8))
    with runs_compiled():
        frozen(torch.randn(4, 8))
    return frozen, model


@pytest.mark.parametrize("convert", [torch.Tensor.to_mkldnn, torch._neg_view], ids=["mkldnn", "negated"])
def test_special_tensors_run_the_original(convert, compiled):
    frozen, model = compiled
    x = convert(torch.randn(4, 8))
    with runs_original():
        assert_same(frozen(x), model(x))


def test_a_dispatch_mode_sees_the_original_operators(compiled):
    seen = []

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **(kwargs or {}))

    x = torch.randn(4, 8)
    with runs_original(), Record():
        compiled[0](x)
    assert seen == ["t.default", "addmm.default", "relu.default"]


@pytest.mark.parametrize(
    ("x", "message"), [(torch.ones(4, 9), "cannot be multiplied"), (torch.ones(4, 8).double(), "same dtype")]
)
def test_bad_inputs_raise_pytorchs_error(x, message, compiled):
    for _ in range(3):
        with pytest.raises(RuntimeError, match=message):
            compiled[0](x)


def test_new_ranks_get_plans_up_to_a_bound(plugin):
    function, w, b = script(layer), torch.randn(5, 8), torch.randn(5)
    for rank in [1, *range(1, 25)]:
        x = torch.randn(*[1] * rank, 8)
        assert_same(function(x, w, b), layer(x, w, b))
    stats = torchgraft.stats()
    assert (stats["plans_compiled"], stats["compiled_calls"], stats["fallback_calls"]) == (16, 16, 8)
    with runs_compiled():
        function(torch.randn(1, 8), w, b)


def test_a_branch_that_was_not_profiled_compiles_when_taken(plugin):
    def f(x, flag: bool):
        return x.sin() * 2 if flag else x.cos() + 1

    x = torch.randn(5)
    function = warm(script(f), x, True)
    with runs_compiled():
        assert_same(function(x, False), f(x, False))


def test_unfrozen_parameters_are_read_on_every_call(plugin):
    model, x = nn.Sequential(nn.Linear(20, 30), nn.Tanh()), torch.randn(4, 20)
    with torch.no_grad():
        scripted = warm(torch.jit.script(model), x)
        model[0].weight.data.mul_(2)
        with runs_compiled():
            assert_same(scripted(x), model(x))


def test_freezing_again_packs_the_new_weights(plugin):
    model, x = nn.Linear(20, 30).eval().requires_grad_(False), torch.randn(4, 20)
    scripted = torch.jit.script(model)
    kept = [warm(torch.jit.freeze(scripted), x)]
    model.weight.mul_(2)
    kept.append(warm(torch.jit.freeze(scripted), x))
    with runs_compiled():
        assert_same(kept[1](x), model(x))


def test_a_constant_that_the_graph_writes_is_not_packed(plugin):
    weight, x = torch.ones(20, 30), torch.ones(4, 20)
    traced = torch.jit.trace(lambda x: x @ weight.add_(x[0, 0]), x, check_trace=False)
    warm(traced, x)
    with runs_compiled():
        assert_same(traced(x), x @ weight)


@pytest.mark.parametrize("fuser", ["region", "nnc"])
@pytest.mark.parametrize("is_captured", [False, True])
def test_a_constant_that_is_written_through_a_view_is_not_packed(is_captured, fuser):
    weight, x = torch.zeros(32, 32), torch.ones(4, 32)
    row = weight[0]

    def f(x):
        written = (row if is_captured else weight[0]).add_(1)
        return (x @ weight).relu() + (written if is_captured else 1)

    traced = torch.jit.trace(f, x, check_trace=False)
    with torchgraft.enabled(fuser=fuser, strict=True), runs_compiled():
        results = [traced(x)[0, 0].item() for _ in range(4)]
    assert results == ([4, 6, 8, 10] if is_captured else [3, 4, 5, 6])


def test_an_undefined_tensor_as_an_operand(plugin):
    def f(x):
        return torch.group_norm(x, 1, x.grad, None)

    x = torch.randn(2, 3)
    assert_same(warm(script(f), x)(x), f(x))


def test_training_gives_the_same_gradients(plugin):
    model = nn.Sequential(nn.Linear(6, 9), nn.Sigmoid(), nn.Linear(9, 3), nn.Tanh())
    scripted = torch.jit.script(model)
    for _ in range(6):
        x = torch.randn(4, 6)
        got, want = (
            torch.autograd.grad(run(x).square().sum(), list(model.parameters())) for run in (scripted, model)
        )
        assert_same(got, want)
    assert torchgraft.stats()["compiled_calls"] > 0


def test_a_backward_graph_keeps_its_own_fallback():
    def f(x, y):
        return x.clamp(x.std([-2], False, True), y)

    def gradients(function):
        return [torch.autograd.grad(function(x, y).sum(), x) for _ in range(5)]

    x, y = torch.randn(2, 16, 4, requires_grad=True), torch.randn(2, 16, 1)
    want = gradients(script(f))
    torchgraft.enable(strict=True)
    assert_same(gradients(script(f)), want)
    assert torchgraft.stats()["compiled_calls"] > 0


def with_optional(x, w, b: torch.Tensor | None):
    return F.linear(x.detach(), w, b).tanh() * 2


def with_list(x, w, b):
    return torch.cat([x.detach(), w, b]).tanh() * 2


@pytest.mark.parametrize("fuser", ["region", "nnc"])
@pytest.mark.parametrize("f", [with_optional, with_list])
def test_a_detached_tensor_does_not_cost_a_later_gradient(f, fuser):
    x, w, b = torch.randn(3, 3, requires_grad=True), torch.randn(3, 3), torch.randn(3, 3)
    torchgraft.enable(fuser=fuser, strict=True)
    function = warm(script(f), x, w, b)
    with runs_compiled():
        assert_same(function(x, w, b), f(x, w, b))
    b.requires_grad_()
    assert_same(*(torch.autograd.grad(run(x, w, b).sum(), b) for run in (function, f)))


@pytest.mark.parametrize("fuser", ["region", "nnc"])
def test_a_gradient_that_pytorchs_profile_does_not_see_is_kept(fuser):
    def f(x, y):
        return F.silu(x), y * 2 + 1

    x, y = torch.randn(5, requires_grad=True), torch.randn(5)
    torchgraft.enable(fuser=fuser, strict=True)
    function = warm(script(f), x, y)
    with runs_compiled():
        got = function(x, y)
    assert_same(*(torch.autograd.grad(outputs[0].sum(), x) for outputs in (got, f(x, y))))


def test_random_streams_are_unchanged(plugin):
    def f(x):
        return F.dropout(x * 2, 0.5, True) + torch.rand_like(x) * 3

    x = torch.ones(50)
    function = warm(script(f), x)
    torch.manual_seed(1)
    with runs_compiled():
        got = function(x)
    torch.manual_seed(1)
    assert_same(got, f(x))


def test_two_threads_give_the_answer_of_one(plugin):
    function, args = script(layer), (torch.randn(700, 90), torch.randn(200, 90), torch.randn(200))
    before, results = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        with runs_compiled():
            results.append(warm(function, *args)(*args))
    torch.set_num_threads(before)
    assert torch.equal(*results)


def test_a_warm_call_allocates_only_its_output(plugin):
    model = nn.Sequential(nn.Linear(30, 50), nn.Tanh(), nn.Linear(50, 50), nn.Tanh(), nn.Linear(50, 4))
    x = torch.randn(8, 30)
    frozen = warm(torch.jit.freeze(torch.jit.script(model.eval())), x)
    with runs_compiled(), torch.profiler.profile(profile_memory=True) as profile:
        frozen(x)
    events = profile.profiler.kineto_results.events()
    assert [event.nbytes() for event in events if event.nbytes() > 0] == [8 * 4 * 4]
