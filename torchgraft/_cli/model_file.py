"""Loads a TorchScript file, or says why it cannot."""

import importlib.util
import io
import zipfile
from pathlib import Path

import torch
from torch.jit._freeze import optimize_for_inference

from torchgraft._cli.archives import checked_names, starts_as_archive
from torchgraft._core import jit
from torchgraft._tools.messages import cause_of

REMEDY = "Build the model in Python, and save it with torch.jit.script(model).save(path) or torch.jit.trace"
LOAD_HINTS = (
    "A custom operator or class needs --library, and an unknown aten operator a newer PyTorch than "
    f"{torch.__version__}.\n"
    "  Otherwise the file may be damaged"
)
LOST_WEIGHTS_HINT = (
    "PyTorch saves no convolution weights after torch.jit.optimize_for_inference: save it after "
    "torch.jit.freeze alone, and give --optimize-for-inference"
)


def load_model(path: Path) -> tuple[torch.jit.ScriptModule, dict[str, bytes]]:
    """The model on the CPU, wherever it was saved, and the extra files that were saved with it."""
    archive = _read(path)
    members = _members(path, archive)
    if "constants.pkl" not in members:
        raise ValueError(f"{path} is {_kind_of_archive(members)}, not TorchScript. {REMEDY}")
    extra_files = {
        name.removeprefix("extra/"): b""
        for name in members
        if name.startswith("extra/") and not name.endswith("/")
    }
    if _mentions(archive, b"ops.torchvision.") and importlib.util.find_spec("torchvision"):
        importlib.import_module("torchvision")  # It registers the operators that its detectors call.
    archive.seek(0)
    try:
        return jit.load(archive, map_location="cpu", _extra_files=extra_files), extra_files
    except Exception as error:  # The exception's type depends on which part of the file is at fault.
        hint = LOST_WEIGHTS_HINT if _mentions(archive, b"ConstantMKLDNNTensor") else LOAD_HINTS
        raise ValueError(f"{path} cannot be loaded: {cause_of(error)}\n  {hint}") from error


def optimized_for_inference(model: torch.jit.ScriptModule, method: str) -> torch.jit.ScriptModule:
    """What a host gets that optimizes the model after loading it."""
    try:
        return optimize_for_inference(model, other_methods=[] if method == "forward" else [method])
    except RuntimeError as error:
        raise ValueError(f"--optimize-for-inference fails on this model: {cause_of(error)}") from error


def _mentions(archive: io.BytesIO, word: bytes) -> bool:
    with zipfile.ZipFile(archive) as members:
        code = (members.read(name) for name in members.namelist() if name.endswith(".py"))
        return any(word in text for text in code)


def _read(path: Path) -> io.BytesIO:
    """PyTorch opens only paths that are UTF-8, and a pipe can be read only once."""
    try:
        with path.open("rb") as file:
            start = file.read(64)  # So that a huge or endless file of another kind is not read in full.
            if not start:
                raise ValueError(f"{path} is empty. Copy or download it again")
            if not starts_as_archive(io.BytesIO(start)):
                raise ValueError(
                    f"{path} is not a TorchScript file, which is a zip archive. It starts with {start[:32]!r}"
                    f"\n  {REMEDY}"
                )
            return io.BytesIO(start + file.read())
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from error


def _members(path: Path, archive: io.BytesIO) -> set[str]:
    """The names in the archive, below its top folder."""
    try:
        return {name.partition("/")[2] or name for name in checked_names(archive)}
    except ValueError as error:
        raise ValueError(f"{path} is truncated or damaged: {error}. Copy or download it again") from error


def _kind_of_archive(members: set[str]) -> str:
    if members & {"archive_format", "serialized_exported_program.json"}:
        return "a torch.export archive"
    return "a state dict or another object from torch.save" if "data.pkl" in members else "a zip archive"
