"""Makes unchanged TorchScript models faster on the CPU.

Call `enable()` before a model's first two calls, or `apply(model)` at any time. PyTorch optimizes a function
once, on its second call.
"""

from torchgraft import _abi, passes, pattern  # noqa: F401
from torchgraft._core.plugin import (
    Fuser,
    Stats,
    apply,
    disable,
    enable,
    enabled,
    is_enabled,
    library_path,
    reset_stats,
    stats,
    wait,
)
from torchgraft._matches import Match, Miss, Node, Value
from torchgraft._patterns.check import check_rule
from torchgraft._patterns.models import find, find_node, rewrite, why_not
from torchgraft._patterns.rule import Rule, load_rules, register, unregister
from torchgraft._patterns.tracing import Pattern
from torchgraft._tools.bench import Benchmark, bench
from torchgraft._tools.explain import explain
from torchgraft._tools.explanation import Explanation
from torchgraft._tools.info import Info, info
from torchgraft._tools.verify import Verification, verify
from torchgraft._version import __version__

__all__ = [
    "Benchmark",
    "Explanation",
    "Fuser",
    "Info",
    "Match",
    "Miss",
    "Node",
    "Pattern",
    "Rule",
    "Stats",
    "Value",
    "Verification",
    "__version__",
    "apply",
    "bench",
    "check_rule",
    "disable",
    "enable",
    "enabled",
    "explain",
    "find",
    "find_node",
    "info",
    "is_enabled",
    "library_path",
    "load_rules",
    "passes",
    "pattern",
    "register",
    "reset_stats",
    "rewrite",
    "stats",
    "unregister",
    "verify",
    "wait",
    "why_not",
]
