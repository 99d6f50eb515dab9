import importlib.util
import sys
from collections import OrderedDict

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torchgraft
from python_tests.checks import script
from python_tests.rewriting import FORMS, FROZEN_FORMS, Net
from torchgraft import find
from torchgraft import pattern as P
from torchgraft._core.jit import reloaded

x, w, b = (P.wildcard(name) for name in "xwb")
every_form = pytest.mark.parametrize("form", (FORMS | FROZEN_FORMS).values(), ids=FORMS | FROZEN_FORMS)


@pytest.fixture(params=FORMS)
def net(request):
    return FORMS[request.param](Net().eval(), torch.randn(2, 3, 8))


def paths(matches):
    return [match.path for match in matches]


def test_a_regex_that_would_backtrack_for_ever():
    name = "a_long_name_of_a_module_" * 4
    model = torch.jit.script(nn.Sequential(OrderedDict({name: nn.Linear(2, 2)})))
    assert find(model, r"(\w+_?)+\.bias") == []
    assert paths(find(model, r"(\w+_?)+")) == [name]
    with pytest.raises(ValueError, match="too many steps"):
        find(model, r"(?!b)(\w+_?)+\.bias")


def test_lookahead_and_back_references(net):
    assert paths(find(net, r"dec\.0\.(?!q)[qkv]_proj")) == ["dec.0.k_proj", "dec.0.v_proj"]
    assert paths(find(net, r"de(c)\.0\.\1?q_proj")) == ["dec.0.q_proj"]


def test_regex_matches_whole_components(net):
    assert paths(find(net, r"fc[0-9]")) == ["fc1"]
    assert paths(find(net, r"fc\d+")) == ["fc1", "fc10"]
    assert paths(find(net, "q_proj")) == ["enc.0.q_proj", "dec.0.q_proj"]
    assert paths(find(net, r"dec\.0\.[kv]_proj")) == ["dec.0.k_proj", "dec.0.v_proj"]
    assert paths(find(net, "enc")) == ["enc"]
    assert find(net, "proj") == []


def test_text_that_is_a_call_is_a_pattern():
    model = torch.jit.script(nn.Sequential(nn.Linear(2, 2), nn.CELU(0.5)).eval())
    for form in model, torch.jit.freeze(model):
        (match,) = find(form, "celu(x, a)")
        assert ([node.name for node in match.nodes], match["a"].constant) == (["celu"], 0.5)
        assert len(find(form, "{celu|elu}(linear(x, w, b), _)")) == 1
        assert find(form, "relu(x)") == []


@pytest.mark.parametrize(
    ("text", "cause"), [("relu(x,", "column 8"), ("no_such_operator(x)", "no_such_operator")]
)
def test_text_that_is_neither_a_pattern_nor_a_path_is_refused(net, text, cause):
    with pytest.raises(ValueError, match=f"(?s)As a pattern: .*{cause}.*As a module path: "):
        find(net, text)


def test_a_path_with_a_group_stays_a_path(net):
    assert paths(find(net, "fc(1)")) == ["fc1"]
    assert paths(find(net, "fc(1|10)")) == ["fc1", "fc10"]
    assert find(net, "fc(3|7)") == find(net, "fc(3)?") == []


def test_find_node(net):
    nodes = torchgraft.find_node(net, lambda node: node.kind() == "aten::linear" and "fc" in node.path)
    assert [(node.name, node.path) for node in nodes] == [("linear", "fc1"), ("linear", "fc10")]


def test_fuzzy_calls(net):
    def projection(x, sizes):
        return P.call(r"[qkv]_proj", x).view(sizes).permute(0, 2, 1, 3)

    matches = find(net, projection)
    assert paths(matches) == ["enc.0"] * 3 + ["dec.0"] * 3
    assert [node.name for node in matches[0].nodes] == ["linear", "view", "permute"]
    assert paths(find(net, lambda x: P.call("relu|gelu", x) + x)) == [""]


def test_a_match_gives_its_captures_and_line(net):
    (match,) = find(net, lambda x: F.relu(x))
    assert (match.path, match["x"].kind) == ("act", "aten::linear")
    assert "python_tests/rewriting.py:" in match.source
    assert "match in act" in str(match)
    assert "aten::relu(" in str(match)


@every_form
def test_functions_and_modules_as_patterns(form):
    class Residual(torchgraft.Pattern):
        def __init__(self):
            super().__init__()
            self.relu = nn.ReLU()

        def forward(self, x):
            return self.relu(x) + x

    model = form(Net().eval(), torch.randn(2, 3, 8))
    for pattern in (lambda x: F.relu(x) + x, Residual(), Residual):
        assert [[node.name for node in match.nodes] for match in find(model, pattern)] == [["relu", "add"]]
    assert find(model, lambda x: F.gelu(x) + x) == []


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_layers_match_however_they_were_compiled(form):
    def layers():
        return nn.Sequential(
            nn.Conv2d(2, 2, 3, padding=1),
            nn.BatchNorm2d(2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Dropout(),
            nn.LayerNorm(2),
        )

    model = form(layers().eval(), torch.randn(1, 2, 4, 4))
    assert len(find(model, layers())) == 1
    assert paths(find(model, lambda x, w, b: F.conv2d(x, w, b, padding=1))) == ["0"]
    assert find(model, lambda x, w, b: F.conv2d(x, w, b)) == []


@every_form
@pytest.mark.parametrize(
    "code",
    [
        "x * 2 + 0.5",
        "1 - x",
        "2 / x",
        "x ** 2",
        "F.softmax(x, dim=-1)",
        "x.sum(1, keepdim=True)",
        "x[:, 1:]",
        "x[0]",
        "F.gelu(x, approximate='tanh')",
        "x.to(torch.float64)",
        "torch.absolute(x)",
        "x.transpose(0, 1).contiguous()",
        "torch.cat([x, x], dim=1)",
        "F.leaky_relu(x, 0.1)",
        "x.reshape(x.size(0), -1)",
        "x.view(x.shape[0], -1)",
        "x.masked_fill(x == 0, 1.0)",
        "x.chunk(2)[0]",
        "F.pad(x, [1, 1])",
        "torch.max(x, 1)[0]",
    ],
)
def test_a_line_of_code_finds_itself(form, code, tmp_path, monkeypatch):
    source = tmp_path / "line.py"
    source.write_text(
        "import torch\nimport torch.nn.functional as F\n"
        f"class Line(torch.nn.Module):\n  def forward(self, x):\n    return {code}\n"
    )
    spec = importlib.util.spec_from_file_location("line", source)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "line", module)
    spec.loader.exec_module(module)
    assert len(find(form(module.Line().eval(), torch.randn(2, 3)), module.Line)) == 1


def test_a_path_query_on_a_frozen_model_says_why_it_fails():
    frozen = reloaded(torch.jit.freeze(torch.jit.script(Net().eval())))
    for pattern in ("fc1", lambda x: P.call("fc1", x)):
        with pytest.raises(ValueError, match="no module paths"):
            find(frozen, pattern)
    assert len(find(frozen, lambda x: P.call("relu", x))) == 1


def test_graphs_methods_and_things_that_are_no_models():
    model = torch.jit.script(Net())
    assert paths(find(model.graph, "fc1")) == paths(find(model.forward, "fc1")) == ["fc1"]
    with pytest.raises(TypeError, match=r"torch\.jit\.script"):
        find(Net(), "fc1")
    with pytest.raises(ValueError, match="not a regular expression"):
        find(model, "fc(")


def test_roots_and_siblings_share_one_value():
    def shared(x, q, k, v):
        return x @ q, x @ k, x @ v

    def apart(x, y, q, k, v):
        return x @ q, y @ k, y @ v

    def chained(a, r):
        return a @ r @ r

    (triple,) = find(script(shared), shared)
    assert [triple[name].name[0] for name in "qkv"] == list("qkv")
    (group,) = find(script(shared), P.siblings(x @ w, x))
    assert [value.name[0] for value in group["w"]] == list("qkv")
    assert find(script(apart), shared) == []
    assert find(script(chained), P.siblings(x @ w, w)) == []


def test_users():
    def function(a, c):
        e, f = a.exp(), c.exp()
        return e.sin(), f.sin(), f.cos()

    e = x.exp()
    assert len(find(script(function), e.used_by(e.sin()))) == 2
    assert [match["x"].name[0] for match in find(script(function), e.only_used_by(e.sin()))] == ["a"]
    assert [match["x"].name[0] for match in find(script(function), e.only_used_by(e.cos(), e.sin()))] == ["c"]


def test_recursion_captures_each_repetition():
    def function(a, weight):
        return F.linear(a, weight).double().half().float().int().long().float()

    casts = P.recursive(lambda rest: rest.to(P.wildcard("dtype")) | F.linear(x, w, b))
    (match,) = find(script(function), casts)
    assert [value.constant for value in match["dtype"]] == [7, 5, 6, 3, 4, 6]
    assert match["b"].constant is None
    assert str(casts) == "p1 = to(p1, dtype) | linear(x, w, b); p1"
    assert P.parse(str(casts)) == casts


def test_constraints_need_a_known_type():
    def function(a):
        return torch.relu(a)

    traced = torch.jit.trace(function, torch.ones(2, 3))
    right = [
        P.tensor(dtype=torch.float32),
        P.tensor(rank=2),
        P.tensor(sizes=[None, 3]),
        P.tensor(device="cpu"),
        P.predicate(lambda value: value.rank == 2),
    ]
    wrong = [
        P.tensor(dtype=torch.int64),
        P.tensor(rank=1),
        P.tensor(sizes=[3, None]),
        P.tensor(device="cuda"),
        P.any_constant(),
        P.none_of(P.tensor()),
    ]
    assert [len(find(traced, torch.relu(operand))) for operand in right + wrong] == [1] * 5 + [0] * 6
    assert not any(find(script(function), torch.relu(operand)) for operand in right)
    assert all(P.parse(str(operand)) == operand for operand in right + wrong)


def test_a_pattern_cannot_branch_on_a_value():
    with pytest.raises(ValueError, match="cannot branch"):
        P.trace(lambda x: x.sin() if x.dim() == 2 else x.cos())


def test_an_item_of_a_dict_is_no_element_of_a_result():
    def f(x):
        return {"a": x}["a"] + x.sort()[0]

    assert len(find(script(f), P.parse("sort(x)[0]"))) == 1


def test_a_constant_has_a_type_and_a_value():
    def f(x):
        return x * 2, x * 2.0, x * 3

    assert len(find(script(f), x * P.constant(2))) == 1


def test_a_new_dimension_after_a_wildcard_index():
    def row(x: torch.Tensor, i: int):
        return x[i, None]

    assert len(torchgraft.find(torch.jit.script(row), row)) == 1
