"""The installed C++ package, and the ways in which a process can get the library."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import torchgraft
from python_tests.checks import run_python, runs_compiled, script, warm

ROOT = Path(__file__).parents[1]
ANOTHER_TORCH = """
#include <map>
#include <string>
namespace caffe2 {
const std::map<std::string, std::string>& GetBuildOptions() {
  static const std::map<std::string, std::string> options{{"TORCH_VERSION", "1.2.3"}};
  return options;
}
}
"""
WORKERS = """
import multiprocessing, sys, torch, torchgraft
torch.set_num_threads(1)
torchgraft.enable(strict=True)
f = torch.jit.CompilationUnit("def f(x):\\n    return (x * 2).sum()\\n").f

def work(size):
    torchgraft.reset_stats()
    return [f(torch.ones(size)).item() for _ in range(3)][-1], torchgraft.stats()["compiled_calls"] > 0

if __name__ == "__main__":
    work(3)
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(pool.map(work, [3, 40]))
"""
BESIDE_NUMBA = """
import torch, {}
torchgraft.enable(strict=True)
for factor in (2, 3):
    ours = torch.jit.CompilationUnit(f"def f(x):\\n    return x * {{factor}} + 1\\n").f
    theirs = numba.njit(lambda x: x * factor + 1)
    print([ours(torch.ones(1)).item() for _ in range(2)][-1], theirs(1.0))
print(torchgraft.stats()["compiled_calls"])
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Holds the installed package, and examples/host built against it."""
    folder = tmp_path_factory.mktemp("prefix")
    for arguments in (
        ["--install", ROOT / "build/cmake", "--component", "cxx", "--prefix", folder],
        ["-S", ROOT / "examples/host", "-B", folder / "host", f"-DCMAKE_PREFIX_PATH={folder}"],
        ["--build", folder / "host", "--parallel", "2"],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    return folder


@pytest.mark.parametrize(
    ("line", "is_compiled"),
    [
        ("host/serve_linked model.pt", True),
        ("TORCHGRAFT=1 host/serve model.pt lib/libtorchgraft.so", True),
        ("TORCHGRAFT=1 LD_PRELOAD=lib/libtorchgraft.so host/serve model.pt", True),
        ("TORCHGRAFT=1 TORCHGRAFT_FUSER=nnc LD_PRELOAD=lib/libtorchgraft.so host/serve model.pt", True),
        ("TORCHGRAFT=1 LD_PRELOAD=lib/libtorchgraft.so host/server model.pt host/libbackend.so", True),
        ("TORCHGRAFT=1 host/server model.pt lib/libtorchgraft.so host/libbackend.so", True),
        ("TORCHGRAFT=1 LD_PRELOAD=$PACKAGE host/serve_linked model.pt", True),
        (
            "TORCHGRAFT=1 LD_PRELOAD=$PACKAGE:lib/libtorchgraft.so host/server model.pt host/libbackend.so",
            True,
        ),
        ("TORCHGRAFT=1 host/server model.pt host/libbackend.so", False),
        ("LD_PRELOAD=lib/libtorchgraft.so host/serve model.pt", False),
        ("TORCHGRAFT=1 host/serve model.pt", False),
    ],
)
def test_a_libtorch_host(line, is_compiled, prefix):
    model = nn.Sequential(nn.Linear(64, 9), nn.Sigmoid()).eval()
    torch.jit.freeze(torch.jit.script(model)).save(prefix / "model.pt")
    line = line.replace("$PACKAGE", shlex.quote(torchgraft.library_path()))
    *operators, total = subprocess.check_output(line, shell=True, cwd=prefix, text=True).splitlines()
    assert float(total) == pytest.approx(model(torch.ones(1, 64)).sum().item(), rel=1e-5)
    assert any(name.startswith("torchgraft::plan") for name in operators) == is_compiled
    assert ("aten::sigmoid" in operators) != is_compiled


def test_a_child_that_never_uses_pytorch_loads_only_the_loader(prefix):
    def libraries(**variables):
        maps = subprocess.check_output(["cat", "/proc/self/maps"], env=os.environ | variables, text=True)
        return {Path(line.split()[-1]).name for line in maps.splitlines() if ".so" in line}

    ours = libraries(TORCHGRAFT="1", LD_PRELOAD=str(prefix / "lib/libtorchgraft.so"))
    assert ours - libraries() == {"libtorchgraft.so"}


def test_the_libraries_hold_no_path_of_this_machine(prefix):
    package = Path(torchgraft.__file__).parent
    for library in [*prefix.glob("lib/*.so"), *package.glob("*.so")]:
        contents = library.read_bytes()
        assert [path for path in (ROOT, Path(torch.__file__).parent) if bytes(path) in contents] == [], (
            library
        )


def test_a_backend_that_calls_only_libc10_and_by_a_jump(prefix, tmp_path):
    source = 'namespace c10 { void initLogging(); }\nextern "C" void start() { c10::initLogging(); }'
    libraries = Path(torch.__file__).parent / "lib"
    compiler = ["c++", "-O2", "-shared", "-fPIC", "-x", "c++", "-", "-o", tmp_path / "backend.so"]
    subprocess.run(
        [*compiler, f"-L{libraries}", "-lc10", f"-Wl,-rpath,{libraries}"], input=source, text=True, check=True
    )
    code = f"import ctypes; ctypes.CDLL({str(tmp_path / 'backend.so')!r}).start(); print('done')"
    result = run_python(code, os.environ | {"LD_PRELOAD": torchgraft.library_path()})
    assert (result.stdout, result.stderr) == ("done\n", "")


def test_a_loader_without_the_plugin_beside_it_says_so(prefix, tmp_path):
    torch.jit.script(nn.Sigmoid()).save(prefix / "sigmoid.pt")
    variables = {"TORCHGRAFT": "1", "LD_PRELOAD": shutil.copy(prefix / "lib/libtorchgraft.so", tmp_path)}
    command = ["host/server", "sigmoid.pt", "host/libbackend.so"]
    result = subprocess.run(command, cwd=prefix, env=os.environ | variables, text=True, capture_output=True)
    assert (result.returncode, "aten::sigmoid" in result.stdout) == (0, True)
    assert re.fullmatch(r"torchgraft stays off: \S+/libtorchgraft_core.so: .*\n", result.stderr)


def test_the_loader_leaves_a_host_with_another_pytorch_alone(prefix, tmp_path):
    compiler = [
        "c++",
        "-shared",
        "-fPIC",
        "-x",
        "c++",
        "-",
        "-Wl,-soname,libtorch_cpu.so",
        "-o",
        "another.so",
    ]
    subprocess.run(compiler, input=ANOTHER_TORCH, cwd=tmp_path, text=True, check=True)
    variables = {"TORCHGRAFT": "1", "LD_PRELOAD": f"{prefix}/lib/libtorchgraft.so {tmp_path}/another.so"}
    result = subprocess.run(
        ["cat", "/proc/self/maps"], env=os.environ | variables, text=True, capture_output=True
    )
    assert (result.returncode, "libtorchgraft_core" in result.stdout) == (0, False)
    assert "but this process has PyTorch 1.2.3" in result.stderr


@pytest.mark.parametrize("option", ["TORCH_ROOT", "CMAKE_PREFIX_PATH"])
def test_a_plain_libtorch_needs_no_python(option, tmp_path):
    libtorch = (Path(torch.__file__).parent / "lib/libtorch_cpu.so").resolve().parents[1]
    options = [f"-D{option}={libtorch}", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON", "--no-warn-unused-cli"]
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, *options], check=True)
    files = [entry["file"] for entry in json.loads((tmp_path / "compile_commands.json").read_text())]
    assert {"loader", "plugin", "python"} & {Path(file).parent.name for file in files} == {"loader", "plugin"}


def test_the_library_names_both_versions_of_pytorch(prefix):
    compiler = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", "another.so"]
    subprocess.run(compiler, input=ANOTHER_TORCH, cwd=prefix, text=True, check=True)
    torch.jit.script(nn.Sigmoid()).save(prefix / "sigmoid.pt")
    line = "TORCHGRAFT=1 LD_PRELOAD=./another.so host/serve sigmoid.pt lib/libtorchgraft.so"
    result = subprocess.run(line, shell=True, cwd=prefix, text=True, capture_output=True, check=True)
    assert (
        f"built for PyTorch {torch.__version__.split('+')[0]}, but this process has PyTorch 1.2.3"
        in result.stderr
    )
    assert "aten::sigmoid" in result.stdout


def test_the_package_names_both_versions_of_pytorch():
    code = (
        "import torch\ntorch.__version__ = '1.2.3'\ntry: import torchgraft\nexcept ImportError as e: print(e)"
    )
    assert f"built for PyTorch {torch.__version__}, but PyTorch 1.2.3 is installed" in run_python(code).stdout


def test_a_plan_shows_in_the_profiler_and_stays_compiled(plugin):
    def f(x):
        return (x * 2).tanh()

    x = torch.randn(5)
    function = warm(script(f), x)
    with runs_compiled(), torch.profiler.profile() as profile:
        function(x)
    (name,) = [event.name for event in profile.events() if event.name != "f"]
    assert name.startswith("torchgraft::plan")
    assert name.endswith("(mul, tanh)")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes(method, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    environment = os.environ | {"PYTHONPATH": str(Path(torchgraft.__file__).parents[1])}
    output = subprocess.check_output(
        [sys.executable, tmp_path / "workers.py", method], env=environment, text=True
    )
    assert output == "[(6.0, True), (80.0, True)]\n"


@pytest.mark.parametrize("imports", ["numba, torchgraft", "torchgraft, numba"])
def test_another_copy_of_llvm(imports):
    assert run_python(BESIDE_NUMBA.format(imports)).stdout == "3.0 3.0\n4.0 4.0\n2\n"
