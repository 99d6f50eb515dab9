"""Comparisons with eager PyTorch that also say whether compiled code ran."""

import re
import subprocess
import sys
from contextlib import contextmanager

import torch

import torchgraft

TOLERANCE = {  # (rtol, atol). Every other dtype must match exactly.
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1e-5, 2e-6),
    torch.complex64: (1e-5, 2e-6),
    torch.float64: (1e-11, 1e-13),
    torch.complex128: (1e-11, 1e-13),
}


def assert_same(got, want):
    """Values within rounding, and exactly the same type and strides."""
    if isinstance(want, (tuple, list)):
        for got_part, want_part in zip(got, want, strict=True):
            assert_same(got_part, want_part)
    elif torch.is_tensor(want):
        rtol, atol = TOLERANCE.get(want.dtype, (0, 0))
        assert (got.layout, got.requires_grad) == (want.layout, want.requires_grad)
        dense = [tensor.detach().to_dense() for tensor in (got, want)]
        torch.testing.assert_close(*dense, rtol=rtol, atol=atol, equal_nan=True)
        if want.layout == torch.strided and want.numel() > 0:
            addressing = [dim for dim, size in enumerate(want.shape) if size > 1]
            assert [got.stride(dim) for dim in addressing] == [want.stride(dim) for dim in addressing]
    else:
        assert repr(got) == repr(want)


def script(function):
    """Unlike torch.jit.script, never a cached function that has already been optimized."""
    compiled = torch.jit.script(function)
    torch.jit._state._jit_caching_layer.pop(function, None)
    return compiled


def compile_formulas(formulas):
    """A scripted function of x and y that returns all the formulas, and its eager twin."""
    source = f"def f(x, y):\n    return ({formulas.replace(';', ',')},)\n"
    scope = {"torch": torch, "F": torch.nn.functional}
    exec(source, scope)
    unit = torch.jit.CompilationUnit()
    unit.define(source, torch._jit_internal.createResolutionCallbackFromEnv(type("Scope", (), scope)))
    return unit.f, scope["f"]


def warm(function, *args):
    """Profiles and compiles."""
    function(*args)
    function(*args)
    return function


@contextmanager
def counted():
    """Yields a dict that, after the block, holds by how much each statistic has risen."""
    before, risen = torchgraft.stats(), {}
    try:
        yield risen
    finally:
        risen.update({name: value - before[name] for name, value in torchgraft.stats().items()})


@contextmanager
def runs_compiled(regions=None):
    with counted() as risen:
        yield
    assert risen["fallback_calls"] == 0
    assert risen["compiled_calls"] > 0 if regions is None else risen["compiled_calls"] == regions


@contextmanager
def runs_wholly_compiled(names):
    """One region runs, and it calls no operator of ATen's whose name matches."""
    with runs_compiled(regions=1), torch.profiler.profile() as profile:
        yield
    assert not any(re.match(f"aten::.*({names})", event.name) for event in profile.events())


def backward_nodes(outputs):
    """The names of the nodes in autograd's graph, without those of the leaves."""
    seen, pending = set(), [one.grad_fn for one in outputs]
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [edge for edge, _ in node.next_functions]
    return sorted(node.name() for node in seen if "AccumulateGrad" not in node.name())


def gradients_of(outputs, inputs):
    """For random cotangents, and None where autograd gives that."""
    outputs = [one for one in outputs if one.requires_grad]
    leaves = [one for one in inputs if one.requires_grad]
    generator = torch.Generator().manual_seed(0)
    seeds = [torch.randn(one.shape, dtype=one.dtype, generator=generator) for one in outputs]
    return torch.autograd.grad(outputs, leaves, seeds, allow_unused=True) if outputs else ()


@contextmanager
def runs_original():
    with counted() as risen:
        yield
    assert risen["compiled_calls"] == 0


def operators(graph):
    """The names of the nodes in a graph and its blocks, without constants."""
    names = []
    for node in graph.nodes():
        if node.kind() != "prim::Constant":
            names.append(node.kind().split("::")[1])
        for block in node.blocks():
            names += operators(block)
    return names


def last_operators():
    return operators(torch.jit.last_executed_optimized_graph())


def check_compiles_whole(function, *args):
    """`function` becomes a single region, and gives eager's answer."""
    compiled = warm(script(function), *args)
    assert set(last_operators()) <= {"Region", "TupleConstruct"}
    with runs_compiled(regions=1):
        got = compiled(*args)
    assert_same(got, function(*args))


def run_python(code, env=None):
    """Runs code in a new process, which must succeed."""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=env, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result
