"""Times each operator in the registry against stock TorchScript, at random sizes and layouts.

python -m benchmarks.operators [NAME...] [--threads N] [--seed N] [--count N] [--least RATIO]

It prints the cases that are slower than --least times stock's speed, and fails if there are any. `strict` is
on, so the safety net is off.
"""

import argparse
import re
import statistics
import sys
import time
from dataclasses import dataclass

import torch
from torch import Tensor

import torchgraft
from benchmarks.harness import set_up
from benchmarks.operator_cases import OPERANDS, Draw
from torchgraft import _C

SCHEMAS = [schema.split("(")[0].split(".")[0] for schema, _ in _C.operators()]
# Only whole models time quantized tensors, which never leave a region, and the casts of autocast.
REGISTERED = sorted(
    {
        name.removeprefix("aten::")
        for name in SCHEMAS
        if name.startswith("aten::") and not re.search("quantize|autocast", name)
    }
)
SEVERAL_RESULTS = "adaptive_max", "lstm", "embedding_bag", "_native"
ROUND_SECONDS = 0.002


@dataclass
class Case:
    expression: str
    tensors: dict[str, Tensor]

    @staticmethod
    def draw(name: str, seed: str) -> "Case":
        """Half of the calls stand alone, and a multiplication follows the others."""
        draw = Draw(f"{name} {seed}")
        call = f"torch.ops.aten.{name}({OPERANDS[name](draw)})"
        has_several = name.startswith(SEVERAL_RESULTS) or name in ("gru", "rnn_tanh", "rnn_relu")
        return Case(call + "[0]" * has_several + draw.pick("", " * 2"), draw.tensors)

    def function(self) -> torch.jit.ScriptFunction:
        source = f"def f({', '.join(self.tensors)}):\n    return {self.expression}\n"
        return torch.jit.CompilationUnit(source).f

    def seconds(self, function: torch.jit.ScriptFunction, calls: int) -> float:
        operands = list(self.tensors.values())
        function(*operands)
        start = time.perf_counter()
        for _ in range(calls):
            function(*operands)
        return (time.perf_counter() - start) / calls

    def speedup(self, rounds: int) -> float | None:
        """Stock's time over ours. None if nothing is compiled, as for a lone view."""
        stock, ours = self.function(), self.function()
        torchgraft.reset_stats()
        with torchgraft.enabled(strict=True):
            self.seconds(ours, 1)
            got = ours(*self.tensors.values()).double()
        if torchgraft.stats()["compiled_calls"] == 0:
            return None
        want = stock(*self.tensors.values()).double()
        if not torch.allclose(got, want, rtol=1e-3, atol=1e-4 * want.abs().max().item()):
            sys.exit(f"the result is wrong: {self}")
        self.seconds(stock, 1)
        calls, ratios = int(ROUND_SECONDS / self.seconds(stock, 1)) + 1, []
        for _ in range(rounds):
            with torchgraft.enabled(strict=True):
                our_seconds = self.seconds(ours, calls)
            ratios.append(self.seconds(stock, calls) / our_seconds)
        return statistics.median(ratios)

    def __str__(self) -> str:
        text = self.expression.removeprefix("torch.ops.aten.")
        for name, tensor in reversed(self.tensors.items()):
            strides = "" if tensor.is_contiguous() else f" by {list(tensor.stride())}"
            text = text.replace(name, f"<{list(tensor.shape)}{strides}>")
        return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=REGISTERED)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=6, help="cases for each operator")
    parser.add_argument("--least", type=float, default=0.9)
    options = parser.parse_args()
    set_up(options.threads)
    torch.set_grad_enabled(False)
    ratios = []
    for name in options.names:
        for number in range(options.count):
            case = Case.draw(name, f"{options.seed} {number}")
            ratio = case.speedup(rounds=3)
            if ratio is not None and ratio < 1.1 * options.least:  # A close call is measured with more care.
                ratio = case.speedup(rounds=15)
            if ratio is None:
                continue
            ratios.append(ratio)
            if ratio < options.least:
                print(f"{ratio:.2f} {case}", flush=True)
    slow = sum(ratio < options.least for ratio in ratios)
    print(f"{slow} of {len(ratios)} compiled cases are under {options.least}.", end=" ")
    print(f"The least ratio is {min(ratios):.2f}, and the median {statistics.median(ratios):.2f}.")
    sys.exit(slow > 0)


if __name__ == "__main__":
    main()
