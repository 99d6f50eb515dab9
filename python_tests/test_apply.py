"""apply() takes over models that PyTorch has optimized already."""

import threading

import pytest
import torch
from torch import nn

import torchgraft
from python_tests.checks import assert_same, counted, runs_compiled, runs_original, script, warm
from torchgraft._core.jit import reloaded


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(8, 8), nn.Tanh())

    def forward(self, x):
        return self.encoder(x) * 2

    @torch.jit.export
    def score(self, x):
        return (x * x).sum(1)


@pytest.fixture
def model():
    return reloaded(torch.jit.script(Pair().eval().requires_grad_(False)))


@pytest.mark.parametrize("entry", ["forward", "score", "encoder"])
@pytest.mark.parametrize("calls_before", [0, 1, 5])
def test_methods_and_submodules(model, entry, calls_before):
    x, call = torch.randn(3, 8), getattr(model, entry)
    want = getattr(reloaded(model), entry)(x)
    for _ in range(calls_before):
        call(x)
    assert torchgraft.apply(model) is model
    assert torchgraft.is_enabled()
    warm(call, x)
    with runs_compiled():
        assert_same(call(x), want)


def test_enable_alone_leaves_a_warm_model(model):
    x = torch.randn(3, 8)
    warm(model, x)
    torchgraft.enable()
    with runs_original():
        warm(model, x)


def test_functions_methods_and_eager_parents(model):
    def f(x):
        return (x + 1).relu()

    x = torch.randn(3, 8)
    for part in (script(f), model.score, nn.Sequential(nn.ReLU(), model)):
        torchgraft.disable()
        want = warm(part, x)(x)
        warm(torchgraft.apply(part), x)
        with runs_compiled():
            assert_same(part(x), want)


def test_a_model_that_is_pinned_to_autodiff(model):
    x = torch.randn(3, 8, requires_grad=True)
    (want,) = torch.autograd.grad(warm(model, x)(x).sum(), x)
    torchgraft.apply(model)
    for _ in range(4):
        torch.autograd.grad(model(x).sum(), x)
    with runs_compiled(regions=2):
        assert_same(torch.autograd.grad(model(x).sum(), x)[0], want)


def test_before_every_call_it_compiles_once(model):
    with counted() as risen:
        for _ in range(6):
            torchgraft.apply(model)(torch.ones(3, 8))
    assert (risen["regions"], risen["compiled_calls"]) == (1, 5)


def test_the_options_stay(model):
    with torchgraft.enabled(fuser="nnc"):
        torchgraft.apply(model)
        assert torch._C._jit_can_fuse_on_cpu()


def test_while_another_thread_calls_the_model(model):
    x = torch.randn(500, 8)
    want, answers, stop = warm(model, x)(x), [], threading.Event()

    def serve():
        while not stop.is_set():
            answers.append(torch.allclose(model(x), want, atol=1e-6))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        torchgraft.apply(model)
        for _ in range(200):
            model(x)
    finally:
        stop.set()
        thread.join()
    assert set(answers) == {True}
    assert torchgraft.stats()["compiled_calls"] >= 198


@pytest.mark.parametrize("other", [nn.Linear(2, 2), torch.relu, "model.pt"])
def test_what_is_no_torchscript(other):
    with pytest.raises(TypeError, match="is not TorchScript"):
        torchgraft.apply(other)
    assert not torchgraft.is_enabled()
