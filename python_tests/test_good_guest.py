"""The plugin does not end, hang or bloat its host's process."""

import itertools
import subprocess
from pathlib import Path

import pytest
import torch

import torchgraft
from python_tests.checks import run_python

PRELUDE = """
import ctypes, gc, io, os, resource, signal, threading, time, torch, torchgraft
from torch import nn
torch.set_num_threads(1)
torchgraft.enable()

def frozen(*layers):
    saved = io.BytesIO()
    torch.jit.save(torch.jit.freeze(torch.jit.script(nn.Sequential(*layers).eval())), saved)
    return torch.jit.load(io.BytesIO(saved.getvalue()))

def megabytes(field=1):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize() / 2**20
"""
IMAGES = (
    PRELUDE
    + """
model = frozen(
    nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1), nn.Conv2d(32, 1, 3)
)
def call(side):
    model(torch.ones(1, 3, side, side))
for side in 32, 32, 40, 40:
    call(side)
before = megabytes()
torchgraft.reset_stats()
"""
)


def test_a_huge_request_leaves_no_memory_behind():
    code = IMAGES + "call(1000)\nprint(torchgraft.stats()['compiled_calls'], megabytes() - before)"
    calls, kept = run_python(code).stdout.split()
    assert (calls, float(kept) < 16) == ("1", True)


@pytest.mark.parametrize("end", ["del model", "torchgraft.disable()", "[call(32) for _ in range(600)]"])
def test_a_large_request_leaves_memory_only_while_it_may_come_again(end):
    code = IMAGES + f"call(450)\nprint(megabytes() - before)\n{end}\nprint(megabytes() - before)"
    held, kept = map(float, run_python(code).stdout.split())
    assert held > 40
    assert kept < 16


def test_a_dropped_model_frees_the_memory_of_an_idle_thread():
    code = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(call, 450).result()
print(megabytes() - before)
del model
print(megabytes() - before)
"""
    held, kept = map(float, run_python(IMAGES + code).stdout.split())
    assert held > 40
    assert kept < 16


@pytest.mark.parametrize("work", ["f(x)", "torch.ones(10**6).exp()"])
def test_a_child_can_use_threads_after_kernels_have(work):
    code = f"""
torch.set_num_threads(2)
f = torch.jit.CompilationUnit("def f(x):\\n  return x * 2 + x / (x * x + 1) - (x * 3 + 1) * x\\n").f
x = torch.ones(32000)
for _ in range(2):
    threads = len(os.listdir("/proc/self/task"))
    f(x), f(x), f(x)
    assert len(os.listdir("/proc/self/task")) > threads
    if (child := os.fork()) == 0:
        signal.alarm(20)
        {work}
        os._exit(0)
    print(os.waitpid(child, 0)[1])
"""
    assert run_python(PRELUDE + code).stdout == "0\n0\n"


@pytest.mark.parametrize("delay", [0.05, 0.3, 0.6])
def test_exit_while_a_daemon_thread_compiles(delay):
    code = f"""
model = frozen(*(nn.Sequential(nn.Linear(n, n + 1), nn.GELU(), nn.LayerNorm(n + 1)) for n in range(8, 68)))
model(torch.ones(5, 8))
threading.Thread(target=model, args=(torch.ones(5, 8),), daemon=True).start()
time.sleep({delay})
print(torchgraft.stats()["compiled_calls"])
"""
    assert run_python(PRELUDE + code).stdout == "0\n"


def test_with_too_little_memory_to_compile_a_call_falls_back_and_a_later_one_compiles():
    code = """
layers = [nn.Sequential(nn.Linear(n, n + 1), nn.GELU(), nn.LayerNorm(n + 1)) for n in range(8, 12)]
model, x, unlimited = frozen(*layers), torch.ones(5, 8), resource.getrlimit(resource.RLIMIT_AS)
model(x[:1]), model(x[:1])
want = nn.Sequential(*layers)(x)
for spare in 1, 4, 16, 31, 33, 36, 40, 64:
    if (child := os.fork()) == 0:
        resource.setrlimit(resource.RLIMIT_AS, (int((megabytes(0) + spare) * 2**20), unlimited[1]))
        torchgraft.reset_stats()
        is_right = torch.allclose(model(x), want, atol=1e-5)
        at_first = torchgraft.stats()["compiled_calls"]
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
        model(x)
        print(is_right, at_first, torchgraft.stats()["compiled_calls"], flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
    result = run_python(PRELUDE + code)
    lines = result.stdout.splitlines()
    assert (lines[0], lines[-1]) == ("True 0 1", "True 1 2")
    assert all(line.startswith("True") for line in lines)
    assert "too little memory" in result.stderr


@pytest.mark.parametrize("was_on", [False, True])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_blocks_may_end_in_any_order(order, was_on):
    if was_on:
        torchgraft.enable(fuser="region")
    blocks = [torchgraft.enabled(fuser="nnc" if index == 1 else "auto") for index in range(3)]
    for block in blocks:
        block.__enter__()
    still_open = [0, 1, 2]
    for index in order:
        assert torchgraft.is_enabled()
        assert torch._C._jit_can_fuse_on_cpu() == (still_open[-1] == 1)
        blocks[index].__exit__(None, None, None)
        still_open.remove(index)
    assert torchgraft.is_enabled() == was_on


def test_the_libraries_export_only_their_own_names_and_two_of_libtorchs():
    def exported(library):
        command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", library]
        return subprocess.check_output(command, text=True).split()

    loader = Path(torchgraft.library_path())
    assert exported(loader) == [
        "_ZN3c1011initLoggingEv",
        "_ZN5torch3jit15getExecutorModeEv",
        "torchgraft_is_loader",
    ]
    names = exported(loader.with_name("libtorchgraft_core.so"))
    assert names
    assert [name for name in names if "torchgraft" not in name[:17]] == []


def test_a_busy_thread_frees_the_large_buffers_of_an_idle_one():
    code = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(call, 450).result()
print(megabytes() - before)
for _ in range(600):
    call(32)
print(megabytes() - before)
"""
    held, kept = map(float, run_python(IMAGES + code).stdout.split())
    assert held > 40
    assert kept < 16


def test_kernels_run_on_one_thread_if_no_other_can_start():
    code = """
f = torch.jit.CompilationUnit("def f(x): return x * 2 + x / (x * x + 1) - (x * 3 + 1) * x\\n").f
x = torch.ones(32_000)
f(x), f(x)
torch.set_num_threads(16)
resource.setrlimit(resource.RLIMIT_AS, (int((megabytes(0) + 48) * 2**20), -1))
print(f(x)[-1].item(), torchgraft.stats()["compiled_calls"])
"""
    assert run_python(PRELUDE + code).stdout == "-1.5 2\n"


def test_a_thread_with_a_small_stack_falls_back_and_says_why():
    code = """
model = frozen(nn.Linear(24, 40), nn.GELU(), nn.LayerNorm(40))
threading.stack_size(64 * 1024)
thread = threading.Thread(target=lambda: print([model(torch.ones(3, 24)).dim() for _ in range(3)]))
thread.start(), thread.join()
"""
    result = run_python(PRELUDE + code)
    assert (result.stdout, "of stack left" in result.stderr) == ("[2, 2, 2]\n", True)
