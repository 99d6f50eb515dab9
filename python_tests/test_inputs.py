"""The forms of --input."""

from pathlib import Path

import numpy as np
import pytest
import torch

from torchgraft._cli.inputs import make_calls, make_inputs


def made(parameters, *texts, seed=0):
    return make_inputs(texts, torch._C.parse_schema(f"forward(Any self, {parameters}) -> Tensor"), seed)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "shape", "dtype"),
    [
        *[(text, (1, 64), torch.float32) for text in ("1x64", "1,64", "1X64", "(1, 64)", " [1,64] ")],
        ("5", (5,), torch.float32),
        ("()", (), torch.float32),
        ("0x3", (0, 3), torch.float32),
        ("2x3:float64", (2, 3), torch.float64),
        ("2x3:torch.bool", (2, 3), torch.bool),
        ("2:0..9", (2,), torch.int64),
        ("2:0.0..9.0", (2,), torch.float32),
    ],
)
def test_shapes_and_dtypes(text, shape, dtype):
    (tensor,) = made("Tensor x", text)
    assert (tensor.shape, tensor.dtype) == (shape, dtype)


def test_ranges_include_both_ends():
    whole, real = made("Tensor a, Tensor b", "999:int32:-1..2", "999:float32:2..3")
    assert whole.unique().tolist() == [-1, 0, 1, 2]
    assert 2 <= real.min() < 2.1 < 2.9 < real.max() <= 3


def test_the_seed_decides_the_values():
    first, again, other = (made("Tensor x", "9", seed=seed)[0] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_other_types_and_defaults():
    parameters = "int a, float b, bool c, str d, Tensor? e, int[] f, (int, float) g, int h=7"
    values = made(parameters, "-3", "2", "True", "x.pt", "none", "[1, 2]", "1,0.5")
    assert repr(values) == "[-3, 2.0, True, 'x.pt', None, [1, 2], (1, 0.5), 7]"
    assert [one.shape for one in made("Tensor[] xs", "1,2+3")[0]] == [(1, 2), (3,)]


def test_inputs_by_name():
    parameters = "int a, str b, int c=3, int d=4"
    assert made(parameters, "d=9", "1", "k=v") == [1, "k=v", 3, 9]
    assert made(parameters, "b=c=1", "a=2") == [2, "c=1", 3, 4]
    np.save("y=1.npy", np.ones(2))
    np.save("1.npy", np.zeros(3))
    assert [len(one) for one in made("Tensor x, Tensor y", "y=1.npy", "y=./1.npy")] == [2, 3]


def test_the_entries_of_a_dict():
    np.save("cell.npy", np.eye(3))
    data, sizes = made(
        "Dict(str, Tensor) data, Dict(int, float)? sizes", "data.pos=5x3", "sizes.7=0.5", "data.a.b=cell.npy"
    )
    assert {key: list(one.shape) for key, one in data.items()} == {"pos": [5, 3], "a.b": [3, 3]}
    assert sizes == {7: 0.5}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["x=2", "x=3"], "x is given twice"),
        (["mask=2"], "there is no parameter 'mask'"),
        (["x.pos=2"], "x is no dict"),
        (["2", "3"], "each entry as NAME.KEY=VALUE"),
        (["9..2x3"], "the range 9..2 is empty"),
        (["2..9/0x3"], "a step is not 0"),
    ],
)
def test_wrong_names_and_ranges_are_refused(texts, message):
    with pytest.raises(ValueError, match=message):
        made("Tensor x, Dict(str, Tensor) data", *texts)


def test_ranges_of_sizes():
    schema = torch._C.parse_schema(
        "forward(Any self, Tensor ids, Tensor mask, Tensor image, int at) -> Tensor"
    )
    calls = make_calls(["1x8..64:5..9", "8..64:bool", "32..130/32x2", "at=0..3"], schema, seed=0)
    lengths = [ids.size(1) for ids, *_ in calls]
    assert (lengths[:2], len(calls)) == ([64, 8], 8)
    assert len(set(lengths)) > 3
    assert [len(call[1]) for call in calls] == lengths
    assert all(5 <= ids.min() <= ids.max() <= 9 for ids, *_ in calls)
    assert {32, 128} <= {len(call[2]) for call in calls} <= {32, 64, 96, 128}
    assert [call[3] for call in calls[:2]] == [3, 0]
    assert len(make_calls(["1x8:5..9", "8", "2", "0"], schema, seed=0)) == 1


def test_a_file_that_is_given_by_name_is_never_the_output(command):
    np.save("x.npy", np.ones((1, 64), np.float32))
    before = Path("x.npy").read_bytes()
    assert "x.npy" in command("explain model.pt --input x=x.npy --html x.npy").refusal()
    assert Path("x.npy").read_bytes() == before


def test_files():
    ids, mask = torch.arange(6).view(2, 3), torch.rand(2, 3)
    torch.save(ids, "ids.pt")
    torch.save((ids, mask), "tuple.pt")
    torch.save({"mask": mask, "ids": ids}, "dict.pt")
    np.save("big_endian.npy", mask.numpy().astype(">f4"))
    np.savez("named.npz", mask=mask, ids=ids)
    np.savez("ordered.npz", ids, mask)
    np.savez("other.npz", a=mask, b=ids)
    for texts in (
        ["ids.pt", "big_endian.npy"],
        ["tuple.pt"],
        ["dict.pt"],
        ["named.npz"],
        ["ordered.npz"],
        ["other.npz:b", "other.npz:a"],
    ):
        torch.testing.assert_close(made("Tensor ids, Tensor mask", *texts), [ids, mask], rtol=0, atol=0)
    assert list(made("Dict(str, Tensor) features", "dict.pt")[0]) == ["mask", "ids"]
    with pytest.raises(ValueError, match=r"Pick one at a time, as in other\.npz:a"):
        made("Tensor ids, Tensor mask", "other.npz")
    with pytest.raises(ValueError, match="it has no 'c'. It holds a, b"):
        made("Tensor ids", "other.npz:c")


@pytest.mark.parametrize("name", ["x.pth", "x.pt.npy", "x.pt.d/x.npy"])
def test_a_name_is_read_to_its_end(name):
    Path("x.pt.d").mkdir()
    torch.save(torch.zeros(2), "x.pt")
    torch.save(torch.ones(2), name) if name.endswith("pth") else np.save(name, np.ones(2))
    assert made("Tensor x", name)[0].tolist() == [1, 1]


class Touching:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_pickled_code_never_runs():
    torch.save(Touching(), "code.pt")
    np.save("code.npy", np.array([Touching()]))
    np.savez("code.npz", x=np.array([Touching()]))
    for name in ("code.pt", "code.npy", "code.npz"):
        with pytest.raises(ValueError, match="could run code|never loaded"):
            made("Tensor x", name)
    assert not Path("touched").exists()


def test_pickled_code_in_the_old_format_never_runs():
    torch.save(Touching(), "code.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(ValueError, match="not a file of only tensors"):
        made("Tensor x", "code.pt")
    assert not Path("touched").exists()


@pytest.mark.parametrize("name", ["cut.pt", "cut.npy", "cut.npz"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file(name, kept):
    save = {"pt": lambda path, x: torch.save(x, path), "npy": np.save, "npz": np.savez}[name[4:]]
    save(name, torch.zeros(999))
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(len(whole) * kept)])
    with pytest.raises(ValueError, match=f"--input {name}: it is damaged"):
        made("Tensor x", name)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("", "there is no --input for x"),
        ("-i 1x64 -i 1x64", "one too many"),
        ("-i 1x63", "cannot be multiplied"),
        ("-i 1x64:int64", "it was given (1x64:int64)"),
        ("-i 1xx64", "expected a tensor"),
        ("-i 1x64:float33", "'float33' is neither a range"),
        ("-i 1x64:int64:9..0", "the range is empty"),
        ("-i 1x64:int64:0..0.5", "whole numbers"),
        ("-i 1x64:uint8:0..999", "no such torch.uint8 tensor"),
        ("-i 99999x99999x64", "at most"),
        ("-i absent.npy", "no such file"),
    ],
)
def test_wrong_inputs_get_the_signature(command, inputs, message):
    refusal = command(f"verify model.pt {inputs}").refusal()
    assert message in refusal
    assert "forward(x: Tensor)" in refusal


@pytest.mark.parametrize("tool", ["bench", "explain", "verify"])
def test_every_tool_refuses_a_wrong_shape_and_an_unknown_method(command, tool):
    refusal = command(f"{tool} model.pt --method embed -i 3x3").refusal()
    assert "embed(x: Tensor, scale: float = 2.0)" in refusal
    assert "has no method 'nope'" in command(f"{tool} model.pt --method nope").refusal()
