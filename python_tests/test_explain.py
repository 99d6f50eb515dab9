import inspect
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import torchgraft
from python_tests.checks import last_operators, runs_compiled, script, warm
from python_tests.tools import Ranker, scripted
from torchgraft import Rule
from torchgraft._tools import graph_svg

MARKUP = '<img src=x onerror=f()>&lt;[bold]\\N"\x1b[2J'


def explained(model, *inputs, **options):
    with torch.no_grad():
        return torchgraft.explain(model, *inputs, **options)


def line_of(text):
    lines, first = inspect.getsourcelines(Ranker)
    return first + next(offset for offset, line in enumerate(lines) if text in line)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


def test_regions_and_what_lies_between_them():
    report = explained(scripted(Ranker()), torch.randn(4, 64))
    assert [(one.number, one.operators, one.runs) for one in report.regions] == [
        (1, {"aten::linear": 1, "aten::sigmoid": 1, "aten::mul": 1}, 1),
        (2, {"aten::linear": 1, "aten::softmax": 1}, 1),
    ]
    (view,) = report.left_out
    assert (view.operator, view.reason, view.runs) == ("aten::movedim", "not a supported operator", 1)
    assert view.source.endswith(f"tools.py:{line_of('torch.movedim')}")
    assert report.compiled_share > 0
    assert report.left_out_share == pytest.approx(view.seconds / report.seconds)
    assert report.compiled_share + report.left_out_share <= 1
    assert report.built_in_rules["softmax"] == 1
    assert not report.guard_misses
    assert [node.operands for node in report.graph] == [[], [0], [1], [1, 2], [3], [4], [5]]
    assert torchgraft.stats()["compiled_calls"] > 0


def test_the_model_its_inputs_and_the_random_stream_are_left_alone():
    def noisy(x):
        x.add_(torch.rand_like(x))
        return x.exp() + 1

    x, before = torch.zeros(3), torch.get_rng_state()
    assert explained(script(noisy), x).regions
    assert not x.any()
    assert torch.equal(torch.get_rng_state(), before)
    assert not torchgraft.is_enabled()


def test_a_model_that_has_run_is_explained_all_the_same():
    with torch.no_grad():
        model = warm(scripted(Ranker()), torch.randn(1, 64))
    assert len(explained(model, torch.randn(1, 64)).regions) == 2


def test_later_functions_are_not_instrumented(plugin):
    explained(scripted(Ranker()), torch.randn(1, 64))
    with torch.no_grad():
        model = warm(scripted(Ranker()), torch.randn(1, 64))
        with runs_compiled(regions=2):
            model(torch.randn(1, 64))
    assert "Tick" not in last_operators()


def test_each_operator_left_out_has_its_own_reason_and_the_costliest_is_first():
    def mixed(x, waves):
        x[4:].mul_(x[:4])
        y = torch.tanh(x) * float(x.sum()) + torch.linalg.vector_norm(x, 1.7)
        return y, waves.exp()

    report = explained(script(mixed), torch.randn(8), torch.randn(8).cfloat())
    reasons = {one.operator: one.reason for one in report.left_out}
    assert "reads the tensor that it writes" in reasons["aten::mul_"]
    assert "reads a number" in reasons["aten::Float"]
    assert "general norm" in reasons["aten::linalg_vector_norm"]
    assert "ComplexFloat" in reasons["aten::exp"]
    costs = [one.seconds for one in report.left_out]
    assert costs == sorted(costs, reverse=True)


@pytest.mark.parametrize(("share", "is_shown"), [(0.0004, False), (0.0006, True)])
def test_a_row_of_no_share_is_only_in_the_json(share, is_shown):
    report = explained(scripted(Ranker()), torch.randn(4, 64))
    report = replace(report, left_out=[replace(report.left_out[0], seconds=share * report.seconds)])
    assert ("Left out" in str(report), "<h2>Left out" in report.to_html()) == (is_shown, is_shown)
    assert " 0.0%" not in str(report)
    assert '"operator": "aten::movedim"' in report.to_json()


def test_a_region_in_a_loop_runs_once_for_each_turn():
    def repeated(x, turns: int):
        while turns > 0:
            x = torch.tanh(x) * 2
            turns -= 1
        return x

    report = explained(script(repeated), torch.randn(8), 5)
    assert sum(one.runs * one.operators["aten::tanh"] for one in report.regions) == 5
    assert "prim::Loop" in [one.operator for one in report.left_out]


def test_a_branch_that_did_not_run_is_not_listed():
    def either(x):
        return (x.exp() if x.dim() == 1 else x.tanh()) * 2 + 1

    (region,) = explained(script(either), torch.randn(8)).regions
    assert region.operators == {"aten::exp": 1, "aten::mul": 1, "aten::add": 1}


class Fickle(nn.Module):
    """Gives its region a float32 tensor while it is profiled, and another kind afterwards."""

    def __init__(self, later):
        super().__init__()
        self.values, self.later = torch.ones(4), later

    def forward(self) -> Tensor:
        values, self.values = self.values, self.later
        return values * 2 + 1


def test_a_guard_miss_has_its_cause():
    report = explained(scripted(Fickle(torch.ones(4).cfloat())))
    (miss,) = report.guard_misses
    assert (miss.region, miss.runs) == (1, 1)
    assert "ComplexFloat" in miss.cause
    assert report.compiled_share == 0
    assert miss.cause in str(report)


def test_autocast_with_gradients_gets_advice():
    def formula(x):
        return torch.tanh(x).cumsum(0) * 2 + 1

    with torch.autocast("cpu"):
        assert not explained(script(formula), torch.randn(8)).advice
        report = torchgraft.explain(script(formula), torch.randn(8, requires_grad=True))
    assert "autocast" in report.guard_misses[0].cause
    assert "outside torch.autocast" in report.advice[0]


def test_advice_on_gradients(command):
    assert "Serve it that way too" in command("explain model.pt --input 1x64").out
    with_gradients = command("explain model.pt --input 1x64 --grad --json").json()
    assert with_gradients["advice"][0].startswith("Call it under torch.no_grad()")
    assert with_gradients["records_gradients"]
    frozen = explained(torch.jit.freeze(scripted(Ranker())), torch.randn(1, 64))
    assert not any("no_grad" in one for one in frozen.advice)


def test_a_registered_rule_is_listed_only_if_it_fired():
    torchgraft.register(Rule("swish", "mul(x, sigmoid(x))", "silu(x)"))
    torchgraft.register(Rule("idle", "neg(neg(x))", "clone(x)"))
    try:
        report = explained(scripted(Ranker()), torch.randn(1, 64))
    finally:
        torchgraft.unregister("swish")
        torchgraft.unregister("idle")
    assert report.registered_rules == {"swish": 1}
    assert "aten::silu" in report.regions[0].operators


def test_a_miss_lists_no_operator_of_the_plugin():
    def negated(x):
        return torch.neg(x)

    torchgraft.register(Rule("r", "neg(x)").when(lambda match: True, "mul(x, -1)"))
    try:
        with FlopCounterMode(display=False):
            report = explained(script(negated), torch.randn(8))
    finally:
        torchgraft.unregister("r")
    assert report.guard_misses
    assert not [row for row in report.left_out if row.operator.startswith("torchgraft::")]


def test_listings(command):
    line = "explain model.pt --input 1x64 --method embed --json"
    assert command(line).json()["listings"] == []
    listings = command(f"{line} --show graphs --show loops --show assembly").json()["listings"]
    texts = {(one["region"], one["stage"]): one["text"] for one in listings}
    assert "torchgraft::Region" in texts[None, "after partition"]
    assert "aten::linear" in texts[1, "after specialize"]
    assert "aten::linear" not in texts[1, "after decompose"]
    assert texts[1, "loops"]
    assert re.search(r"\bret", texts[1, "assembly"])
    with pytest.raises(ValueError, match="cannot show 'ptx'"):
        explained(scripted(Ranker()), torch.randn(1, 64), show=["ptx"])


def test_the_page_is_self_contained_and_coloured_by_region(command):
    assert command("explain model.pt --input 1x64 --show loops --html page.html").status == 0
    page = Page(Path("page.html").read_text())
    assert {"svg", "table", "details"} <= set(page.tags)
    assert not {"script", "link", "img"} & set(page.tags)
    assert not [name for name, _ in page.attributes if name in ("src", "href", "xlink:href")]
    fills = [value for name, value in page.attributes if name == "fill"]
    assert (fills.count(graph_svg.colour_of(1)), fills.count(graph_svg.colour_of(2))) == (3, 2)


def test_a_large_graph_has_one_box_for_each_region(monkeypatch):
    monkeypatch.setattr(graph_svg, "MAX_BOXES", 5)
    texts = Page(explained(scripted(Ranker()), torch.randn(1, 64)).to_html()).texts
    assert "region 1: 3 operators" in texts
    assert "sigmoid" not in texts


def test_a_page_without_graphviz_names_the_remedy_and_leaves_no_file(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = command("explain model.pt --input 1x64 --html page.html")
    assert result.status == 2
    assert "install graphviz" in result.err
    assert [path.name for path in Path().iterdir()] == ["model.pt"]


def test_names_from_a_model_stay_text(tmp_path):
    source = "import torch\ndef f(x, note: str):\n    return torch.sort(x.exp() + 1)[0]\n"
    path = tmp_path / f"{MARKUP}.py"
    path.write_text(source)
    scope = {"__name__": "named"}
    exec(compile(source, str(path), "exec"), scope)
    report = explained(torch.jit.script(scope["f"]), torch.randn(4), MARKUP, show=["graphs"])
    assert MARKUP in report.left_out[0].source

    assert "\x1b" not in str(report)
    assert "[bold]" in str(report)
    page = Page(report.to_html())
    assert "img" not in page.tags
    tooltips = [value for name, value in page.attributes if name == "xlink:title"]
    assert any(MARKUP.replace("\x1b", "\\x1b") in one for one in tooltips)


def test_an_eager_module_is_refused():
    with pytest.raises(TypeError, match=r"not Ranker: use torch\.jit\.script"):
        torchgraft.explain(Ranker(), torch.randn(1, 64))
