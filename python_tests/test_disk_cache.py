import os
import resource
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import torchgraft
from python_tests.checks import assert_same, counted, run_python, runs_compiled, warm
from torchgraft._core.jit import reloaded

PROCESS = """
import torch, torchgraft
f = torch.jit.CompilationUnit("def f(x):\\n    return (x * 2).relu()\\n").f
assert all(f(torch.ones(3)).tolist() == [2, 2, 2] for _ in range(3))
print(*map(torchgraft.stats().get, ["compiled_calls", "plans_compiled", "cache_hits"]))
"""


def serve(folder, width=20):
    """Runs a new model with new weights, and tells whether its code came from disk."""
    model, x = (
        nn.Sequential(nn.Linear(width, 300), nn.Tanh()).eval().requires_grad_(False),
        torch.randn(4, width),
    )
    torchgraft.enable(strict=True, cache_dir=folder)
    with counted() as risen, runs_compiled():
        assert_same(warm(reloaded(torch.jit.freeze(torch.jit.script(model))), x)(x), model(x))
    warm(
        torch.jit.CompilationUnit("def f(x):\n    return x\n").f, x
    )  # PyTorch keeps the last graph that ran.
    assert risen["cache_hits"] + risen["plans_compiled"] == 1
    return risen["cache_hits"] == 1


def about_the_cache(warnings):
    return [one for one in warnings if "torchgraft" in str(one.message)]


def test_processes_share_a_folder(tmp_path):
    def process(_):
        return run_python(
            PROCESS, os.environ | {"TORCHGRAFT": "1", "TORCHGRAFT_CACHE_DIR": str(tmp_path / "a/b")}
        )

    with ThreadPoolExecutor() as pool:
        assert {result.stdout for result in pool.map(process, range(2))} <= {"2 1 0\n", "2 0 1\n"}
    assert process(2).stdout == "2 0 1\n"
    assert len(list((tmp_path / "a/b").iterdir())) == 1


def test_the_key_covers_the_kernel_and_the_cpu_but_not_the_weights(tmp_path, monkeypatch):
    assert [serve(tmp_path), serve(tmp_path), serve(tmp_path, width=21)] == [False, True, False]
    assert all(entry.stat().st_size < 20 * 300 * 4 for entry in tmp_path.iterdir())
    monkeypatch.setenv("TORCHGRAFT_ISA", "portable")
    assert not serve(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: b"",
        lambda entry: entry[:-100],
        lambda entry: entry[:500] + bytes([entry[500] ^ 1]) + entry[501:],
        lambda entry: entry.replace(b"PyTorch 2", b"PyTorch 3"),
        lambda entry: b"Dear diary,\n",
    ],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(damage, tmp_path):
    serve(tmp_path)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [serve(tmp_path), serve(tmp_path)] == [False, True]


def test_an_entry_under_another_name_is_a_miss(tmp_path):
    serve(tmp_path), serve(tmp_path, width=21)
    one, other = tmp_path.iterdir()
    contents = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(contents)
    assert not serve(tmp_path)


def test_the_size_is_bounded_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHGRAFT_CACHE_MB", "1")
    for name in ("old.torchgraft", "notes.txt"):
        (tmp_path / name).write_bytes(bytes(1 << 20))
        os.utime(tmp_path / name, (0, 0))
    assert [serve(tmp_path), serve(tmp_path)] == [False, True]
    assert [(tmp_path / name).exists() for name in ("old.torchgraft", "notes.txt")] == [False, True]


@pytest.mark.parametrize("mode", [0o777, 0o770])
def test_a_folder_that_others_can_write_costs_only_the_cache(mode, tmp_path):
    serve(tmp_path)
    entries = list(tmp_path.iterdir())
    tmp_path.chmod(mode)
    with pytest.warns(UserWarning, match="other users can write") as warnings:
        assert [serve(tmp_path), serve(tmp_path, width=21)] == [False, False]
    assert (len(about_the_cache(warnings)), list(tmp_path.iterdir())) == (1, entries)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("file", "is a file"), ("file/below", "Not a directory"), ("~no-such-user/kernels", "home folder")],
)
def test_a_path_that_is_no_folder_costs_only_the_cache(path, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("mine")
    with pytest.warns(UserWarning, match=cause) as warnings:
        assert [serve(path), serve(path)] == [False, False]
    assert (len(about_the_cache(warnings)), os.listdir()) == (1, ["file"])


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TORCHGRAFT_CACHE_DIR", "~/a [b]*")
    assert [serve(None), serve("~/a [b]*"), serve(tmp_path / "a [b]*")] == [False, True, True]


def test_a_warmed_cache_may_be_read_only():
    """Root may write anywhere, so it hands the folder to another user, as an image does."""
    drop = "import os, torch, torchgraft\nif os.geteuid() == 0: os.seteuid(65534)\ntorchgraft.enable()\n"
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TORCHGRAFT_CACHE_DIR": folder}
        run_python(PROCESS, environment | {"TORCHGRAFT": "1"})
        subprocess.run(["chmod", "-R", "a+rX,a-w", folder], check=True)
        hit = run_python(drop + PROCESS, environment)
        miss = run_python(drop + PROCESS.replace("relu", "abs"), environment)
    assert (hit.stdout, "torchgraft" in hit.stderr) == ("2 0 1\n", False)
    assert (miss.stdout, miss.stderr.count("cannot write to the cache folder")) == ("2 1 0\n", 1)


def test_a_full_disk_is_one_warning(tmp_path):
    functions = [torch.jit.CompilationUnit(f"def f(x):\n    return x * {n} + 1\n").f for n in (77, 78)]
    torchgraft.enable(strict=True, cache_dir=tmp_path)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.warns(UserWarning, match="cannot write to the cache folder") as warnings, runs_compiled():
            results = [warm(function, torch.ones(1))(torch.ones(1)).item() for function in functions]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (results, len(warnings), list(tmp_path.iterdir())) == ([78, 79], 1, [])
