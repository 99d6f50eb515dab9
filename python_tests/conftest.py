import pytest
import torch

import torchgraft

pytest.register_assert_rewrite("python_tests.checks", "python_tests.tools")


def keep_builtins_alive():
    """TorchScript knows operators by their `id`, and takes whatever reuses a freed id for an operator."""
    register, kept = torch.jit._builtins._register_builtin, []

    def register_and_keep(function, name):
        kept.append(function)
        register(function, name)

    torch.jit._builtins._register_builtin = register_and_keep


keep_builtins_alive()


@pytest.fixture(autouse=True)
def _fresh_state():
    torch.manual_seed(0)
    torchgraft.disable()
    torchgraft.reset_stats()
    yield
    torchgraft.disable()


@pytest.fixture
def plugin():
    torchgraft.enable(strict=True)


@pytest.fixture(params=["avx512", "avx2", "portable"])
def every_isa(request, monkeypatch):
    """Runs a test once for each instruction set, with the plugin on."""
    monkeypatch.setenv("TORCHGRAFT_ISA", request.param)
    try:
        torchgraft.enable(strict=True)
    except ValueError:
        pytest.skip(f"this CPU has no {request.param}")


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command line in a folder that holds a Ranker as model.pt."""
    from python_tests.tools import Ranker, run_command, scripted

    monkeypatch.chdir(tmp_path)
    scripted(Ranker()).save("model.pt")
    return lambda line, *more: run_command(capfd, *line.split(), *more)
