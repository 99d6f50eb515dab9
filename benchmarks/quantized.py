"""Times int8 files of public models with trained weights.

python -m benchmarks.quantized [MODEL ...] [--threads N]

An error is the distance from the float32 model's output, as a share of that output's norm.
"""

import argparse
import copy
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from onnxruntime import quantization as onnx_quantization
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

import torchgraft
from benchmarks.contenders import Call, fresh_call, grafted, onnx_call, onnx_export, onnx_runtime, stock
from benchmarks.harness import as_tensors, print_row, print_titles, set_up
from benchmarks.trained import TRAINED
from benchmarks.workloads import Workload
from torchgraft._tools.timing import median_microseconds

# The quantized workload, and ONNX Runtime's call for it.
Quantizer = Callable[[Workload], tuple[Workload, Call]]


def static(workload: Workload) -> tuple[Workload, Call]:
    """Calibrated on the workload's own input. ONNX Runtime gets the same weights and scales."""
    module, inputs, how = workload
    observed = quantize_fx.prepare_fx(module, quantization.get_default_qconfig_mapping("x86"), inputs)
    observed(*inputs)
    quantized = quantize_fx.convert_fx(observed), inputs, how
    return quantized, onnx_runtime(quantized)


def dynamic(workload: Workload) -> tuple[Workload, Call]:
    """These operators do not export, so ONNX Runtime quantizes the float32 model itself."""
    module, inputs, how = workload
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(onnx_export(module, inputs))
        onnx_quantization.quantize_dynamic(path, path, op_types_to_quantize=["MatMul"])
        peer = onnx_call(path.read_bytes(), inputs)
    return (quantization.quantize_dynamic(module, {nn.Linear}), inputs, how), peer


MODELS: dict[str, Quantizer] = {"resnet18_224": static, "resnet50_224": static, "minilm_l6_128": dynamic}


def measure(name: str, rounds: int) -> list[str]:
    module, inputs, how = TRAINED[name]()
    quantized, peer = MODELS[name]((copy.deepcopy(module), inputs, how))
    torchgraft.reset_stats()
    calls = {"frozen": stock(quantized), "onnxruntime": peer, "torchgraft": grafted(fresh_call(quantized))}
    with torchgraft.enabled(strict=True), torch.inference_mode():
        exact = module(*inputs)
        errors = [(as_tensors(call())[0] - exact).norm() / exact.norm() for call in calls.values()]
        times = median_microseconds(calls, rounds)
    stats = torchgraft.stats()
    ran_compiled = stats["compiled_calls"] > 0 and stats["fallback_calls"] == 0
    ratio = min(times["frozen"], times["onnxruntime"]) / times["torchgraft"]
    return [
        f"{name}, {MODELS[name].__name__}",
        *(f"{times[contender]:,.0f}" for contender in calls),
        f"{ratio:.2f}" + ("" if ran_compiled else " (not all compiled)"),
        ", ".join(f"{error:.3f}" for error in errors),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    if unknown := set(options.models) - MODELS.keys():
        parser.error(f"no such model: {', '.join(sorted(unknown))}")

    set_up(options.threads)
    print_titles(["model", "frozen", "onnxruntime", "torchgraft", "best peer / torchgraft", "their errors"])
    for name in options.models or MODELS:
        print_row(measure(name, options.rounds))


if __name__ == "__main__":
    main()
