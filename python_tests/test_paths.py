"""A path is any bytes, and not only UTF-8."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import torchgraft

ODD = os.fsdecode(b"caf\xe9")
RULE = "rule swish: mul(x, sigmoid(x)) -> silu(x)"


@pytest.fixture(params=[ODD, "two\nlines"], ids=["latin-1", "newline"])
def odd(request, command, monkeypatch):
    """The name of the current folder, and of a model and a rule file in it."""
    name = request.param
    os.mkdir(name)
    shutil.copy("model.pt", f"{name}/{name}.pt")
    monkeypatch.chdir(name)
    Path(f"{name}.rules").write_text(RULE)
    return name


@pytest.mark.parametrize("suffix", ["npy", "npz", "pth"])
def test_a_model_and_an_input(command, odd, suffix):
    with open(f"{odd}.{suffix}", "wb") as file:
        save = {"npy": np.save, "npz": np.savez, "pth": lambda file, x: torch.save(x, file)}[suffix]
        save(file, torch.ones(1, 64))
    assert command("verify --json", f"{odd}.pt", "--input", file.name).json()["ok"]


def test_rules_and_an_output(command, odd):
    line = f"{odd}.pt", "--rules", f"{odd}.rules", "-o", f"{odd}.out"
    report = command("rewrite --json", *line).json()
    assert (report["output"], report["rewrites"]) == (f"{odd}.out", {"swish": 1})
    assert command("rewrite", *line).status == 0
    assert command("find", f"{odd}.out", "silu(x)").out.endswith("1 match\n")


def test_a_page(command, odd):
    assert command("explain --input 1x64", f"{odd}.pt", "--html", f"{odd}.html").status == 0
    assert "<svg" in Path(f"{odd}.html").read_text()


def test_a_library(command, odd):
    os.symlink(torchgraft.library_path(), f"{odd}.so")
    assert command("find", f"{odd}.pt", "fc1", "--library", f"{odd}.so").status == 0


def test_the_variables(command, odd, monkeypatch):
    monkeypatch.setenv("TORCHGRAFT_RULES", f"{odd}.rules")
    monkeypatch.setenv("TORCHGRAFT_CACHE_DIR", odd)
    assert command("explain --input 1x64 --json", f"{odd}.pt").json()["registered_rules"] == {"swish": 1}
    assert os.path.isdir(odd)
    assert command("info --json").json()["variables"]["TORCHGRAFT_CACHE_DIR"] == odd
    assert command("info").status == 0


def test_the_cache_folder(odd):
    torchgraft.enable(cache_dir=Path(odd))
    assert os.path.isdir(odd)


def test_an_error_of_the_plugin_names_the_path(odd, monkeypatch):
    Path(odd).write_text("rule")
    with pytest.raises(ValueError, match=f"{odd}: line 1"):
        torchgraft.load_rules(odd)
    with pytest.warns(UserWarning, match="the cache folder .* is a file"):
        torchgraft.enable(cache_dir=odd)
    monkeypatch.setenv("TORCHGRAFT_RULES", odd)
    with pytest.raises(ValueError, match=f"TORCHGRAFT_RULES: {odd}: line 1"):
        torchgraft.enable()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("find {}.pt fc1", "No such file"),
        ("find model.pt fc1 --library {}.so", "No such file"),
        ("rewrite model.pt --rules {}.rules -o out.pt", "No such file"),
        ("verify model.pt --input {}.npy", "no such file"),
        ("explain model.pt --input 1x64 --html {}/page.html", "does not exist"),
    ],
)
def test_a_message_names_the_path(command, line, cause):
    message = command(line.format(ODD)).refusal()
    assert "caf\\udce9" in message
    assert cause in message
