"""What the commands say about files that are not the model they should be."""

import io
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn

from python_tests.checks import run_python
from python_tests.tools import scripted


def edit_archive(path, edit):
    old = zipfile.ZipFile(io.BytesIO(Path(path).read_bytes()))
    with zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))


def save_export_archive(path):
    """As torch.export.save lays it out. Exporting a real one takes seconds."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("bad/archive_format", "pt2")
        archive.writestr("bad/models/model.json", "{}")


def save_part_of_the_model(path):
    whole = Path("model.pt").read_bytes()
    path.write_bytes(whole[: len(whole) // 2])


def save_with_damaged_attributes(path):
    path.write_bytes(Path("model.pt").read_bytes())
    edit_archive(path, lambda name, data: data[:20] if name.endswith("/data.pkl") else data)


def save_with_a_changed_weight(path):
    whole = bytearray(Path("model.pt").read_bytes())
    whole[len(whole) // 4] ^= 1
    path.write_bytes(whole)


def save_with_an_unknown_zip_version(path):
    whole = bytearray(Path("model.pt").read_bytes())
    whole[whole.rindex(b"PK\1\2") + 6] = 255
    path.write_bytes(whole)


def save_optimized_for_inference(path):
    torch.jit.optimize_for_inference(scripted(nn.Sequential(nn.Conv2d(3, 4, 3)))).save(str(path))


@pytest.mark.parametrize(
    ("write", "cause", "remedy"),
    [
        (lambda path: torch.save(nn.Linear(2, 2).state_dict(), path), "a state dict", "torch.jit.script"),
        (save_export_archive, "a torch.export archive", "torch.jit.script"),
        (
            lambda path: torch.save({}, path, _use_new_zipfile_serialization=False),
            "not a TorchScript file",
            "torch.jit.script",
        ),
        (lambda path: path.write_bytes(b"\x08\x0a\x12\x07pytorch"), r"b'\x08\n\x12", "torch.jit.script"),
        (
            lambda path: path.write_text("version https://git-lfs"),
            "starts with b'version https://git-lfs",
            "",
        ),
        (lambda path: path.write_text("<html>"), "not a TorchScript file", "torch.jit.script"),
        (save_part_of_the_model, "truncated", "download it again"),
        (save_with_a_changed_weight, "/data/0 is not intact", "download it again"),
        (save_with_an_unknown_zip_version, "damaged", "download it again"),
        (save_with_damaged_attributes, "cannot be loaded", "may be damaged"),
        (save_optimized_for_inference, "attribute 'value'", "optimize_for_inference: save it after"),
        (Path.touch, "empty", "download it again"),
        (Path.mkdir, "Is a directory", ""),
        (lambda path: None, "No such file", ""),
    ],
)
def test_the_cause_and_the_remedy_are_named(command, write, cause, remedy):
    write(Path("bad.pt"))
    message = command("bench bad.pt --input 1x64").refusal()
    assert message.startswith("torchgraft: bad.pt")
    assert cause in message
    assert remedy in message


@pytest.mark.parametrize(
    ("call", "name", "remedy"),
    [
        (b"ops.mylib.gate(", "mylib::gate", "needs --library"),
        (b"torch.from_the_future(", "aten::from_the_future", "a newer PyTorch"),
    ],
)
def test_a_missing_operator(command, call, name, remedy):
    edit_archive("model.pt", lambda name, data: data.replace(b"torch.sigmoid(", call))
    message = command("explain model.pt --input 1x64").refusal()
    assert message.startswith(f"torchgraft: model.pt cannot be loaded: Unknown builtin op: {name}")
    assert remedy in message


def test_a_model_comes_through_a_pipe(command):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(Path("pipe").write_bytes, Path("model.pt").read_bytes())
        assert command("find pipe fc1").out.endswith("1 match\n")


def test_torchvision_is_imported_for_a_file_that_needs_it(command):
    Path("torchvision.py").write_text(
        "import torch\n"
        "torch.library.define('torchvision::sift', '(Tensor x) -> Tensor')\n"
        "torch.library.impl('torchvision::sift', 'cpu', torch.relu)\n"
    )
    export = """
import torch, torchvision
torch.jit.CompilationUnit("def f(x):\\n    return torch.ops.torchvision.sift(x)\\n").f.save("sift.pt")
"""
    run_python(export)
    find = "from torchgraft.__main__ import main; main(['find', 'sift.pt', 'torchvision::sift(x)'])"
    assert run_python(find).stdout.endswith("1 match\n")


def test_a_library_is_loaded_or_named(command):
    Path("notes.so").write_text("not a library")
    assert "--library notes.so cannot be loaded" in command("find model.pt fc1 --library notes.so").refusal()


def test_a_model_saved_on_cuda_runs_on_the_cpu(command):
    """The device of a tensor is a string in the pickle."""
    on_cpu, on_cuda = b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:7"
    edit_archive("model.pt", lambda name, data: data.replace(on_cpu, on_cuda) if "data.pkl" in name else data)
    with pytest.raises(Exception, match=r"(?i)cuda|nvidia"):
        torch.jit.load("model.pt")
    assert command("verify model.pt --input 1x64 --json").json()["compiled_calls"] > 0


def test_a_name_cannot_steer_the_terminal(command):
    model = nn.Sequential()
    model.add_module("a\x1b[2J[red]", nn.Linear(2, 2))
    scripted(model).save("named.pt")
    assert "a\\x1b[2J[red]" in command("find named.pt linear(x,w,b)").out
    assert "\\x1b[2J" in command("find", "\x1b[2J.pt", "fc1").refusal()
