"""A region is one node of autograd's graph, and behaves as the nodes that it stands for."""

import copy
from typing import Dict

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torchgraft
from python_tests import test_operators, test_pointwise
from python_tests.checks import (
    assert_same,
    backward_nodes,
    compile_formulas,
    counted,
    gradients_of,
    runs_compiled,
    script,
)

NODE = "TorchgraftRegionBackward"
pytestmark = pytest.mark.usefixtures("plugin")


def leaf(*sizes, dtype=torch.float64):
    return torch.randn(sizes, dtype=dtype, requires_grad=True)


def assert_close(got, want):
    """Autograd promises nothing of a gradient's strides."""
    torch.testing.assert_close(got, want, rtol=1e-11, atol=1e-13, equal_nan=True)


def differentiated(function, *inputs):
    outputs = function(*inputs)
    return outputs, gradients_of(outputs, inputs)


def warmed(function, *inputs):
    """Profiled, and with a compiled forward and backward."""
    for _ in range(3):
        differentiated(function, *inputs)
    return function


def layer(x, w):
    y = (x @ w).tanh()
    return (y * y + 1).log(), x.sin() * 2


def test_a_region_is_one_node():
    def layer(x, w):
        y = (x @ w).tanh()
        return (y * y + 1).log(), y.sin() * 2

    x, w = leaf(4, 5), leaf(5, 3)
    compiled = warmed(script(layer), x, w)
    with runs_compiled(regions=2):
        got = differentiated(compiled, x, w)
    assert backward_nodes(got[0]) == [NODE]
    assert_close(got, differentiated(layer, x, w))


LINES = test_operators.FORMULAS + [
    one for one, dtypes in test_pointwise.FORMULAS.items() if torch.float64 in dtypes
]
NOT_FINITE = ("float('inf')", "(-2.0)**x", "0.0**x")  # Those gradients are ATen's.
FORMULAS = [";".join(one for one in line.split(";") if not any(map(one.count, NOT_FINITE))) for line in LINES]


@pytest.mark.parametrize("formulas", [one for one in FORMULAS if one])
def test_derivatives_match_eager(formulas):
    x, y = (torch.rand(3, 4, 6, 10, dtype=torch.float64).mul(0.8).add(0.1).requires_grad_() for _ in "xy")
    compiled, eager = compile_formulas(f"{formulas}; (x * y).cumsum(0)")
    try:
        want = differentiated(eager, x, y)
    except RuntimeError as error:
        with pytest.raises(RuntimeError, match=str(error)[:30]):
            warmed(compiled, x, y)
        return
    warmed(compiled, x, y)
    with counted() as risen:
        got = differentiated(compiled, x, y)
    assert risen["compiled_calls"] >= 2
    assert_same(got[0], want[0])
    assert_close(got[1], want[1])


@pytest.mark.parametrize(
    "formula",
    """x.relu(); x.abs(); F.relu6(x * 3); F.leaky_relu(x); F.hardtanh(x)
    F.hardswish(x * 3); F.hardsigmoid(x * 3); torch.maximum(x, y); x**2; x.abs() ** y.abs()
    F.elu(x); F.softshrink(x, 1.0); F.threshold(x, 1.0, 2.0); x.clamp(-1, 1); x.clamp(min=y)
    x.amax(1); x.max(); x.max(1)[0]; x.norm(2, 1); x.norm(1, 1); x.std(1); torch.cdist(x, y)
    F.l1_loss(x, y); F.huber_loss(x, y); F.normalize(x); x.sign(); torch.where(x > y, x, y)""".replace(
        "\n", ";"
    ).split(";"),
)
def test_ties_bounds_and_the_origin(formula):
    x = torch.tensor([[0.0, 0, 0], [1, 1, -1], [2, -1, 2]], dtype=torch.float64, requires_grad=True)
    y = torch.tensor([[0.0, 0, 0], [1, 0, -1], [2, 2, 1]], dtype=torch.float64, requires_grad=True)
    compiled, eager = compile_formulas(f"({formula}) * 2; x + y")
    warmed(compiled, x, y)
    with runs_compiled(regions=2):
        assert_close(differentiated(compiled, x, y), differentiated(eager, x, y))


def test_gradients_that_are_not_finite_are_atens():
    compiled, eager = compile_formulas("torch.where(x > 0, x.sqrt(), x); x * y")
    y = leaf(3)
    with counted() as risen:
        warmed(compiled, leaf(3).exp(), y)
    assert risen["compiled_calls"] > 0
    x = torch.tensor([0.0, -1, 4], dtype=torch.float64, requires_grad=True)
    assert_close(differentiated(compiled, x, y), differentiated(eager, x, y))


def test_an_unused_input_gets_none_and_a_flat_one_zeros():
    compiled, eager = compile_formulas("x.floor() * 2; x.detach() * (y > 0)")
    x, y = leaf(5), leaf(5)
    warmed(compiled, x, y)
    with runs_compiled():
        outputs, (by_x, by_y) = differentiated(compiled, x, y)
    assert_same(outputs, eager(x, y))
    assert by_y is None
    assert torch.equal(by_x, torch.zeros_like(x))


def test_only_the_gradients_that_are_asked_for_are_computed():
    x, w = leaf(4, 5), leaf(5, 3)
    compiled, seen = warmed(script(layer), x, w), []
    for _ in range(3):
        with runs_compiled():
            outputs = compiled(x, w)
            ((inputs, _),) = outputs[0].grad_fn.next_functions
            inputs.register_hook(lambda gradients, _: seen.append(gradients))
            got = torch.autograd.grad(outputs[0].sum(), x)
        assert sum(one is not None for one in seen.pop()) == 1
        assert_close(got, torch.autograd.grad(layer(x, w)[0].sum(), x))


def test_hooks_retained_gradients_and_accumulation():
    def run(function):
        torch.manual_seed(1)
        x, w, seen = leaf(4, 5), leaf(5, 3), []
        for _ in range(4):
            middle = x + 1
            middle.retain_grad()
            middle.register_hook(lambda gradient: seen.append(gradient.clone()) or gradient * 3)
            first, second = function(middle, w)
            first.retain_grad()
            first.register_hook(lambda gradient: gradient * 2)
            (first.sum() + second.square().sum()).backward()
        return seen, middle.grad, first.grad, x.grad, w.grad

    with runs_compiled():
        got = run(script(layer))
    assert_close(got, run(layer))


def test_a_hook_on_a_result_that_the_script_uses_again():
    def f(x):
        hidden = (x * 2).tanh()
        return hidden, hidden.sin() * x

    def run(function, x):
        hidden, y = function(x)
        hidden.register_hook(lambda gradient: gradient * 5)
        return torch.autograd.grad(y.sum(), [x, hidden])

    x, compiled = leaf(7), script(f)
    for _ in range(3):
        run(compiled, x)
    with runs_compiled():
        assert_close(run(compiled, x), run(f, x))


def test_the_graph_is_freed_unless_it_is_retained():
    x, w = leaf(4, 5), leaf(5, 3)
    compiled = warmed(script(layer), x, w)
    want = torch.autograd.grad(layer(x, w)[0].sum(), (x, w))
    with runs_compiled():
        total = compiled(x, w)[0].sum()
        compiled(x + 1, w)
        assert_close(torch.autograd.grad(total, (x, w), retain_graph=True), want)
        assert_close(torch.autograd.grad(total, (x, w)), want)
    with pytest.raises(RuntimeError, match="second time"):
        torch.autograd.grad(total, (x, w))


@pytest.mark.parametrize(
    ("changed", "raises"), [("x", True), ("y", False), ("first", True), ("second", False)]
)
def test_a_write_after_the_forward_raises_only_where_eager_does(changed, raises):
    compiled, eager = compile_formulas("(x * x + y).exp(); x.sin() + y")

    def run(function):
        torch.manual_seed(1)
        a, b = leaf(6), leaf(6)
        x, y = a * 1, b * 1
        first, second = function(x, y)
        {"x": x, "y": y, "first": first, "second": second}[changed].detach().add_(1)
        return torch.autograd.grad(first.sum() + second.sum(), (a, b))

    with runs_compiled():
        warmed(compiled, leaf(6), leaf(6))
    if not raises:
        with runs_compiled(regions=2):
            return assert_close(run(compiled), run(eager))
    for function in (eager, compiled):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            run(function)


def second_derivatives(function, x, w):
    (slope,) = torch.autograd.grad(function(x, w)[0].sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), (x, w))


def test_double_backward():
    x, w = leaf(4, 5), leaf(5, 3)
    with runs_compiled():
        compiled = warmed(script(layer), x, w)
    for _ in range(8):  # After a few, the original nodes take over.
        assert_close(second_derivatives(compiled, x, w), second_derivatives(layer, x, w))


def test_anomaly_mode_names_atens_node():
    compiled, _ = compile_formulas("(x * y).sqrt() * 0; x + y")
    with runs_compiled():
        warmed(compiled, leaf(3).exp(), leaf(3).exp())
    with torch.autograd.set_detect_anomaly(True), pytest.warns(UserWarning, match="SqrtBackward"):  # noqa: SIM117
        with pytest.raises(RuntimeError, match="SqrtBackward"):
            differentiated(compiled, leaf(3) * 0, leaf(3).exp())


def test_hooks_for_saved_tensors_see_what_eager_saves():
    def saved_by(function):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda one: sizes.append(one.shape) or one, lambda one: one
        ):
            return differentiated(function, x, w)[1], sorted(sizes)

    x, w = leaf(4, 5), leaf(5, 3)
    with runs_compiled():
        compiled = warmed(script(layer), x, w)
    got, want = saved_by(compiled), saved_by(layer)
    assert got[1] == want[1]
    assert_close(got[0], want[0])


def classifier():
    return nn.Sequential(nn.Linear(12, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 5), nn.LogSoftmax(1))


def perceptron():
    return nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 5))


def convolutional():
    layers = (
        nn.Unflatten(1, (3, 4)),
        nn.Conv1d(3, 6, 3),
        nn.SiLU(),
        nn.Flatten(),
        nn.Linear(12, 5),
        nn.Softplus(),
    )
    return nn.Sequential(*layers)


@pytest.mark.parametrize("build", [classifier, perceptron, convolutional])
def test_training_takes_the_same_steps(build):
    def train(model):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5)
        for rows in [8, 8, 8, 9, 5, 8, 11, 3]:
            optimizer.zero_grad()
            F.nll_loss(model(torch.randn(rows, 12).double()), torch.randint(5, (rows,))).backward()
            optimizer.step()
        return list(model.parameters())

    eager = build().double()
    with counted() as risen:
        got = train(torch.jit.script(copy.deepcopy(eager)))
    assert risen["compiled_calls"] >= 12
    assert_close(got, train(eager))


@pytest.mark.parametrize("build", [classifier, perceptron, convolutional])
def test_a_host_that_leaves_gradients_on(build):
    eager, x = build().eval(), torch.randn(3, 12)
    model = torch.jit.script(copy.deepcopy(eager))
    model(x)
    with runs_compiled(regions=3):
        got = [model(x) for _ in range(3)][-1]
    assert_same(got, eager(x))
    got.sum().backward()
    eager(x).sum().backward()
    torch.testing.assert_close(*([one.grad for one in each.parameters()] for each in (model, eager)))


class Potential(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.embed, self.filter = nn.Embedding(4, width), nn.Linear(8, width)
        self.head = nn.Sequential(nn.Linear(width, 16), nn.SiLU(), nn.Linear(16, 1))

    def forward(self, data: Dict[str, Tensor]) -> Dict[str, Tensor]:
        positions = data["positions"].detach().requires_grad_(True)
        i, j = data["edges"][0], data["edges"][1]
        r = (positions[j] - positions[i]).norm(2, 1, keepdim=True)
        features = self.embed(data["kinds"])
        messages = self.filter((-((r - torch.arange(8) / 4) ** 2)).exp()) * features[j]
        energy = self.head(features.index_add(0, i, messages)).sum()
        gradient = torch.autograd.grad([energy], [positions])[0]
        assert gradient is not None
        return {"energy": energy, "forces": -gradient}


def molecule(atoms, edges, dtype):
    i = torch.randint(atoms, (edges,))
    pairs = torch.stack([i, (i + torch.randint(1, atoms, (edges,))) % atoms])
    return {
        "positions": torch.randn(atoms, 3, dtype=dtype),
        "kinds": torch.randint(4, (atoms,)),
        "edges": pairs,
    }


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_one_plan_gives_the_forces_of_any_molecule(dtype, every_isa):
    eager = Potential().to(dtype)
    model = torch.jit.script(copy.deepcopy(eager))
    for atoms, edges in [(5, 12), (5, 12), (5, 12), (9, 40), (7, 31)]:
        model(molecule(atoms, edges, dtype))
    for atoms, edges in [(6, 17), (30, 400), (12, 2)]:
        data = molecule(atoms, edges, dtype)
        with runs_compiled(), counted() as risen:
            got = model(data)
        assert risen["plans_compiled"] == 0
        torch.testing.assert_close(got, eager(data))


def peak_bytes(run):
    with torch.profiler.profile(profile_memory=True) as profile:
        run()
    events = [one for one in profile.profiler.kineto_results.events() if one.name() == "[memory]"]
    changes = torch.tensor([one.nbytes() for one in sorted(events, key=lambda one: one.start_ns())])
    return changes.cumsum(0).max().item()


def test_forces_need_less_memory_than_in_eager():
    eager, data = Potential(128), molecule(100, 8000, torch.float32)
    model = torch.jit.script(copy.deepcopy(eager))
    for _ in range(3):
        model(data)
    torchgraft.disable()  # Gives back the scratch memory, so that it counts.
    torchgraft.enable(strict=True)
    with runs_compiled():
        assert peak_bytes(lambda: model(data)) < peak_bytes(lambda: eager(data)) / 2


def test_a_view_that_was_made_a_leaf():
    compiled, eager = compile_formulas("x.sin().cumsum(0) * y.t()")
    inputs = torch.randn(2, 4, 3).double()[1].requires_grad_(), leaf(3, 4)
    for _ in range(4):
        with counted() as risen:
            got = differentiated(compiled, *inputs)
    assert risen["compiled_calls"] == 2
    assert_close(got, differentiated(eager, *inputs))


def test_autograd_says_which_results_of_a_call_to_aten_require_gradients():
    compiled, eager = compile_formulas("x.cosh().histc(4) * 2; x.cosh().cumprod(0) * y")
    inputs = leaf(3, 4), leaf(3, 4)
    for _ in range(5):
        with counted() as risen:
            got = differentiated(compiled, *inputs)
    assert risen["compiled_calls"] > 0
    assert [one.requires_grad for one in got[0]] == [False, True]
    assert_close(got, differentiated(eager, *inputs))


@pytest.mark.parametrize("use", ["y.detach()", "(y > 0)", "torch.ones_like(y)", "x.float().type_as(y)"])
def test_a_backward_does_not_enter_the_history_of_an_input_that_has_no_say(use):
    compiled, eager = compile_formulas(f"(x * {use}).cumsum(0).tanh()")
    x, y = leaf(3, 4), leaf(3, 4).tanh()
    y.sum().backward()
    for _ in range(4):
        with counted() as risen:
            x.grad = None
            compiled(x, y)[0].sum().backward()
    assert risen["compiled_calls"] == 2
    assert_close(x.grad, torch.autograd.grad(eager(x, y)[0].sum(), x)[0])


class TwoTowers(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.left, self.right = (
            nn.Sequential(nn.Linear(width, width), nn.Softplus()).double() for _ in range(2)
        )

    def forward(self, x, y):
        return self.left(x).cumsum(0), self.right(y).cumsum(0)


@pytest.mark.parametrize("width", [8, 64])
def test_independent_results_are_trained_one_after_the_other(width):
    def train(model):
        torch.manual_seed(0)
        x, y, hooked = leaf(3, width), leaf(3, width), []
        y.register_hook(hooked.append)
        left, right = model(x.tanh(), y.tanh())
        left.sum().backward()
        assert not hooked
        torch.optim.SGD(model.left.parameters(), 0.1).step()
        right.sum().backward()
        return x.grad, hooked, [one.grad for one in model.parameters()]

    module = TwoTowers(width)
    model = torch.jit.script(copy.deepcopy(module))
    for _ in range(5):
        with counted() as risen:
            got = train(model)
        assert_close(got, train(module))
    assert risen["compiled_calls"] >= 2


def test_independent_results_share_one_backward():
    x, y = leaf(3, 8), leaf(3, 8)
    module = TwoTowers(8)
    model = warmed(torch.jit.script(module), x, y)
    with runs_compiled(regions=2):
        got = differentiated(model, x, y)
    assert_close(got, differentiated(module, x, y))


def test_a_leaf_may_stop_requiring_gradients_before_the_backward():
    compiled, eager = compile_formulas("(x * y).cumsum(0).tanh()")
    x = leaf(3, 4)
    for _ in range(4):
        x.grad, y = None, leaf(3, 4)
        with counted() as risen:
            (result,) = compiled(x, y)
            y.requires_grad_(False)
            result.sum().backward()
        assert y.grad is None
        assert_close(x.grad, torch.autograd.grad(eager(x, y)[0].sum(), x)[0])
    assert risen["compiled_calls"] == 2


def test_nearest_upsampling_by_a_fraction_has_atens_gradient():
    compiled, eager = compile_formulas("F.interpolate(x * y, scale_factor=2.1).tanh()")
    inputs = leaf(2, 3, 5), leaf(2, 3, 5)
    for _ in range(5):
        assert_close(differentiated(compiled, *inputs), differentiated(eager, *inputs))


@pytest.mark.parametrize(
    "formula", ["x.amax(1) + y[:, 0]", "x.amin(1, True) + y", "x[0].max() + y", "torch.cdist(x, y, 1.0) + 1"]
)
def test_a_nan_where_the_slope_is_otherwise_constant(formula):
    compiled, eager = compile_formulas(formula)
    x, y = leaf(4, 1), leaf(4, 1)
    warmed(compiled, x, y)
    with counted() as risen:
        got = differentiated(compiled, x, y)
    assert risen["compiled_calls"] == 2
    assert_close(got, differentiated(eager, x, y))
    x = x.detach().index_fill(0, torch.tensor(0), torch.nan).requires_grad_()
    assert_close(differentiated(compiled, x, y), differentiated(eager, x, y))
