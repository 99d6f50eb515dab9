"""The plugin's switch and counters."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypedDict, TypeVar, cast

import torch

from torchgraft import _C
from torchgraft._core.errors import message_of

Fuser = Literal["auto", "region", "nnc"]
Model = TypeVar("Model")


class Stats(TypedDict):
    """Counts for the whole process, since it started or since `reset_stats()`."""

    regions: int
    compiled_calls: int
    fallback_calls: int
    plans_compiled: int
    cache_hits: int
    compile_seconds: float


def enable(
    fuser: Fuser | None = None,
    strict: bool | None = None,
    background: bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> None:
    """Compile TorchScript functions from now on, and resume those compiled before a `disable()`.

    Args:
        fuser: "region" is torchgraft's own partitioner, and "nnc" PyTorch's fuser. "auto" takes the first
            for CPU tensors and the second for CUDA tensors. Defaults to TORCHGRAFT_FUSER, or "auto".
        strict: Raise where a failed compilation would warn and fall back. Defaults to TORCHGRAFT_STRICT,
            or False.
        background: Let calls run their original nodes while another thread compiles. Defaults to
            TORCHGRAFT_BACKGROUND, or False.
        cache_dir: A folder that keeps machine code for later processes, or "" for none. Defaults to
            TORCHGRAFT_CACHE_DIR, or none.

    Raises:
        ValueError: An argument or a TORCHGRAFT_* variable has an unknown value. Nothing has changed.
    """
    folder = None if cache_dir is None else os.fsencode(cache_dir)
    try:
        _C.with_warnings(lambda: torch.ops.torchgraft.enable(fuser, strict, background, folder))
    except RuntimeError as error:  # PyTorch 2.16 turns std::invalid_argument into this.
        raise ValueError(*error.args) from None
    except UnicodeDecodeError as error:
        raise ValueError(message_of(error)) from None


def apply(model: Model) -> Model:
    """Take over a model that may be warm already, and return it. Enables the plugin if it is off.

    The model's next call profiles, and the one after compiles.

    Args:
        model: A ScriptModule, one of its methods, a ScriptFunction, or a module that holds ScriptModules.

    Raises:
        TypeError: There is no TorchScript in it.
    """
    if isinstance(model, (torch._C.ScriptFunction, torch._C.ScriptMethod)):
        parts: list[object] = [model]
    else:
        modules = model.modules() if isinstance(model, torch.nn.Module) else ()
        parts = [module._c for module in modules if isinstance(module, torch.jit.ScriptModule)]
    if not parts:
        raise TypeError(f"{type(model).__name__} is not TorchScript, and holds none. Script or trace it.")
    if not is_enabled():
        enable()
    for part in parts:
        _C.apply(part)
    return model


def disable() -> None:
    """Send compiled functions back to their original nodes, and restore PyTorch's flags."""
    torch.ops.torchgraft.disable()


def is_enabled() -> bool:
    """Whether the plugin is on."""
    return bool(torch.ops.torchgraft.is_enabled())


class _Block:
    """An open `enabled()` block."""

    restore: Callable[[], None]


def _reset_lock() -> None:
    global _lock
    _lock = threading.RLock()


_open_blocks: list[_Block] = []
_lock = threading.RLock()
os.register_at_fork(after_in_child=_reset_lock)


@contextmanager
def enabled(
    fuser: Fuser | None = None,
    strict: bool | None = None,
    background: bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Iterator[None]:
    """`enable()` for a block, and for all threads. Afterwards the plugin is as it was, options included.

    Blocks may overlap. The options of the newest open one apply, and the last to end restores the plugin.
    """
    block = _Block()
    with _lock:
        block.restore = _C.save_options()
        enable(fuser, strict, background, cache_dir)
        _open_blocks.append(block)
    try:
        yield
    finally:
        with _lock:
            newer = _open_blocks[_open_blocks.index(block) + 1 :]
            _open_blocks.remove(block)
            if newer:
                newer[0].restore = block.restore
            else:
                block.restore()


def wait() -> None:
    """Return when background compilation is idle. In strict mode, raise its first failure."""
    torch.ops.torchgraft.wait()


def stats() -> Stats:
    """What the plugin has done. `compiled_calls` rises only when machine code ran."""
    return cast(Stats, torch.ops.torchgraft.stats())


def reset_stats() -> None:
    """Set every count to zero."""
    torch.ops.torchgraft.reset_stats()


def library_path() -> str:
    """The path of libtorchgraft.so, for `torch.ops.load_library`, `dlopen` or LD_PRELOAD."""
    return str(Path(_C.__file__).resolve().with_name("libtorchgraft.so"))
