"""The tools on models as people have them: optimized, with classes of their own, and with many arguments."""

from typing import Dict, Optional

import pytest
import torch
from torch import Tensor, nn

import torchgraft
from python_tests.checks import run_python
from python_tests.faults import registered
from python_tests.tools import scripted


def convolutions():
    return scripted(
        nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 1), nn.Flatten(), nn.Softsign())
    )


def test_a_model_from_optimize_for_inference():
    model, x = torch.jit.optimize_for_inference(convolutions()), torch.randn(1, 3, 9, 9)
    assert "ConstantMKLDNNTensor" in str(model.graph)
    before = model(x)
    report = torchgraft.verify(model, x)
    assert (report.ok, report.compiled_calls > 0) == (True, True)
    assert torchgraft.explain(model, x).compiled_share > 0
    (comparison,) = torchgraft.bench(model, x, seconds=0).comparisons
    assert (comparison.is_compiled, comparison.difference) == (True, None)
    with registered("abs(x)", "relu(x)"):
        assert not torchgraft.verify(model, x)
    assert torch.equal(model(x), before)


def test_the_command_optimizes_for_inference(command):
    convolutions().save("conv.pt")
    line = "conv.pt --input 1x3x9x9 --optimize-for-inference --json"
    assert command(f"verify {line}").json()["compiled_calls"] > 0
    assert "mkldnn" in command(f"explain {line} --show graphs").out


@torch.jit.script
class Coder:
    def __init__(self, scale: float):
        self.scale = scale
        self.latest = torch.zeros(1)


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.coder = Coder(2.0)

    def forward(self, images: list[Tensor]):
        self.coder.latest = images[0].sin()
        return [{"boxes": image.exp() * self.coder.scale} for image in images]


def test_a_model_with_a_class_that_python_has_not_imported(tmp_path):
    scripted(Detector()).save(str(tmp_path / "detector.pt"))
    run_python(f"""
import torch, torchgraft
model, images = torch.jit.load({str(tmp_path / "detector.pt")!r}), [torch.randn(3, 4), torch.randn(5, 4)]
report = torchgraft.verify(model, images)
assert report and report.compiled_calls > 0
comparisons = torchgraft.bench(model, images, seconds=0).comparisons
assert [(one.is_compiled, one.difference) for one in comparisons] == [(True, None)] * 2
""")


def test_the_fields_of_a_known_class_are_compared():
    with registered("sin(x)", "cos(x)"):
        report = torchgraft.verify(scripted(Detector()), [torch.randn(3, 4)])
    assert report.difference.startswith("after the call, attribute['coder']['latest']")


class Masked(nn.Module):
    def forward(self, data: Dict[str, Tensor], scale: float = 2.0, mask: Optional[Tensor] = None) -> Tensor:
        result = data["x"].tanh() * scale
        if mask is not None:
            result = result.sin() * mask
        return result.cos() if result.size(0) > 20 else result


def data(rows):
    return {"x": torch.randn(rows, 4)}


def test_keyword_arguments():
    model, kwargs = scripted(Masked()), {"mask": torch.rand(3, 4)}
    report = torchgraft.explain(model, data(3), kwargs=kwargs)
    assert report.inputs == ["{'x': 3x4:float32}", "2.0", "3x4:float32"]
    assert "aten::sin" in report.regions[0].operators
    with registered("sin(x)", "neg(x)"):
        assert torchgraft.verify(model, data(3))
        assert not torchgraft.verify(model, data(3), kwargs=kwargs)
        assert torchgraft.bench(model, data(3), kwargs=kwargs, seconds=0).comparisons[0].difference


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kwargs": {"musk": None}}, ValueError, "no parameter 'musk': the model takes forward"),
        ({"kwargs": {"data": {}}}, ValueError, "'data' is given twice"),
        ({"more_inputs": [{"scale": 1.0}]}, ValueError, "'data' is not given"),
        ({"more_inputs": [torch.ones(2)]}, TypeError, "a tuple of arguments or a dict"),
        ({"more_inputs": [({"y": torch.ones(2)},)]}, ValueError, "(?s)fails on these inputs.*'y': 2:float32"),
    ],
)
@pytest.mark.parametrize("tool", [torchgraft.verify, torchgraft.bench, torchgraft.explain])
def test_wrong_arguments_are_named(tool, options, error, message):
    with pytest.raises(error, match=message):
        tool(scripted(Masked()), data(3), **options)


def test_a_fault_at_another_size_is_found():
    model, more = scripted(Masked()), [(data(5),), {"data": data(30)}]
    report = torchgraft.verify(model, data(3), more_inputs=more)
    assert (report.ok, report.calls, report.compiled_calls >= 10) == (True, 11, True)
    with registered("cos(x)", "neg(x)"):
        assert torchgraft.verify(model, data(3))
        assert torchgraft.verify(model, data(3), more_inputs=more).calls == 6


def test_the_commands_take_names_dicts_and_ranges(command):
    scripted(Masked()).save("masked.pt")
    line = "masked.pt -i mask=2..16x1 -i data.x=2..16x4 --json"
    report = command(f"verify {line} --requires-grad data.x").json()
    assert (report["calls"], report["compared_gradients"]) == (18, ["data['x']"])
    assert report["compiled_calls"] > 18
    report = command(f"explain {line}").json()
    assert (report["more_inputs"], [one["runs"] for one in report["regions"]]) == (7, [1])
    for one in command(f"bench {line} --seconds 0").json()["comparisons"]:
        assert (one["is_compiled"], one["torchgraft"]["calls"] % 8) == (True, 0)
