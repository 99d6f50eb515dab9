"""Prints the error of each dense 3x3 convolution of the trained models, in a Markdown table.

python -m benchmarks.accuracy [MODEL ...] [--threads N]

Each layer is frozen alone, and gets the input that it has when the model sees a photograph. A batch norm
that follows is folded in, as freezing the model would do. The error is the largest difference from the same
layer in float64, over its largest output. The exit status is 1 if torchgraft's is over 1e-5.
"""

import argparse
import copy
import sys
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

import torchgraft
from benchmarks.contenders import fresh_call, grafted, stock
from benchmarks.harness import print_row, print_titles, set_up
from benchmarks.trained import CONVOLUTIONAL, title
from benchmarks.workloads import Workload, to_torchscript

LIMIT = 1e-5


@dataclass
class Layer:
    name: str
    convolution: nn.Conv2d
    x: Tensor


@dataclass
class Errors:
    stock: float
    ours: float
    winograd: bool


def dense_layers(workload: Workload) -> list[Layer]:
    model, inputs, _ = workload
    names = {module: name for name, module in model.named_modules()}
    calls: list[tuple[nn.Module, Tensor, Tensor]] = []
    for module in names:
        if isinstance(module, (nn.Conv2d, nn.BatchNorm2d)):
            module.register_forward_hook(lambda module, given, y: calls.append((module, given[0], y)))
    model(*inputs)
    for module in names:
        module._forward_hooks.clear()

    layers = []
    for (module, x, y), (following, its_input, _) in pairwise([*calls, (None, None, None)]):
        if isinstance(module, nn.Conv2d) and module.kernel_size == (3, 3) and module.groups == 1:
            has_norm = isinstance(following, nn.BatchNorm2d) and its_input is y
            layers.append(
                Layer(names[module], fuse_conv_bn_eval(module, following) if has_norm else module, x)
            )
    return layers


def errors_of(layer: Layer) -> Errors:
    workload: Workload = layer.convolution, (layer.x,), "trace"
    exact = copy.deepcopy(layer.convolution).double()(layer.x.double())

    def error(got: Tensor) -> float:
        return ((got - exact).abs().max() / exact.abs().max()).nan_to_num(torch.inf).item()

    theirs = stock(workload)()
    call = grafted(fresh_call(workload))
    torchgraft.reset_stats()
    with torchgraft.enabled(strict=True), torch.inference_mode():
        ours = call()
    if not torchgraft.stats()["compiled_calls"] or torchgraft.stats()["fallback_calls"]:
        sys.exit(f"{layer.name} did not run compiled")
    program = torchgraft.explain(torch.jit.freeze(to_torchscript(workload)), layer.x, show=["program"])
    return Errors(error(theirs), error(ours), winograd="transformed argument" in str(program))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(CONVOLUTIONAL))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.models) - CONVOLUTIONAL.keys():
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    set_up(options.threads)
    torch.set_grad_enabled(False)

    results: dict[str, list[Errors]] = {}
    print_titles(["model", "layer", "input", "stride", "method", "stock", "torchgraft"])
    for name in options.models or CONVOLUTIONAL:
        model = title(name)
        for layer in dense_layers(CONVOLUTIONAL[name]()):
            errors = errors_of(layer)
            results.setdefault(model, []).append(errors)
            sizes, stride = " x ".join(map(str, layer.x.shape[1:])), str(layer.convolution.stride[0])
            method = "Winograd" if errors.winograd else "direct"
            print_row([model, layer.name, sizes, stride, method, f"{errors.stock:.1e}", f"{errors.ours:.1e}"])

    print()
    print_titles(["model", "layers", "by Winograd", "stock, worst", "torchgraft, worst"])
    for model, layers in results.items():
        counts = len(layers), sum(one.winograd for one in layers)
        worst = max(one.stock for one in layers), max(one.ours for one in layers)
        print_row([model, *map(str, counts), *(f"{error:.1e}" for error in worst)])
    if any(one.ours > LIMIT for layers in results.values() for one in layers):
        sys.exit(f"an error is over {LIMIT}")


if __name__ == "__main__":
    main()
