"""The commands and their options."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from torchgraft._cli import commands
from torchgraft._tools.explain import Stage
from torchgraft._tools.gradients import Backward
from torchgraft._version import __version__

INPUT_HELP = """inputs, one --input for each parameter of the method:
  1x64  or  1,64          a float32 tensor of random normal values
  1x64:float64            with a dtype
  1x16:int64:0..999       with a range, both ends included
  3  0.5  true  none      for a parameter that is no tensor
  x.npy  x.pt  batch.npz  real tensors; batch.npz:ids picks one by name
  mask=1x16:bool          for the parameter of that name
  data.pos=27x3           one entry of a dict
  1x8..64  1x32..256/32   a range of sizes, with a step; equal ranges get equal sizes"""


def build_parser() -> ArgumentParser:
    """Each command sets `run` to its function."""
    parser = ArgumentParser(prog="torchgraft", description="Makes TorchScript models faster on the CPU.")
    parser.add_argument("--version", action="version", version=f"torchgraft {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(run: Callable[[Namespace], int], summary: str, *parents: ArgumentParser) -> ArgumentParser:
        command = subparsers.add_parser(
            run.__name__,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=INPUT_HELP if call in parents else None,
            parents=parents,
            formatter_class=RawDescriptionHelpFormatter,
        )
        command.set_defaults(run=run)
        return command

    json, model, call = (ArgumentParser(add_help=False) for _ in range(3))
    json.add_argument("--json", action="store_true", help="print one JSON object")
    model.add_argument("model", type=Path, help="a TorchScript file")
    model.add_argument(
        "--library",
        action="append",
        default=[],
        metavar="FILE",
        help="a shared library of custom operators; repeats",
    )
    call.add_argument(
        "-i", "--input", action="append", default=[], help="one argument of the call; see below"
    )
    call.add_argument("--method", default="forward", help="the method to call (default: forward)")
    call.add_argument("--threads", type=int, metavar="N", help="intra-op threads (default: PyTorch's)")
    call.add_argument("--seed", type=int, default=0, help="of the random inputs (default: 0)")
    call.add_argument(
        "--optimize-for-inference",
        action="store_true",
        help="apply torch.jit.optimize_for_inference after loading",
    )
    call.add_argument(
        "--grad",
        action=BooleanOptionalAction,
        help="call with gradients on, or under no_grad (default: on only if something differentiates)",
    )
    call.add_argument(
        "--requires-grad",
        action="append",
        default=[],
        metavar="NAME",
        help="a parameter of the method, or NAME.KEY of a dict, that requires gradients; repeats",
    )
    call.add_argument(
        "--backward",
        nargs="?",
        const="all",
        choices=get_args(Backward),
        help="differentiate the outputs after each call (default: all, if an input requires gradients)",
    )

    bench = add(commands.bench, "time a model with and without torchgraft", model, call, json)
    bench.add_argument("--seconds", type=float, default=2.0, help="to measure each form (default: 2)")

    explain = add(commands.explain, "show what is compiled, what is not, and why", model, call, json)
    explain.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a page with a picture of the graph"
    )
    explain.add_argument(
        "--show", action="append", default=[], choices=get_args(Stage), help="add a listing; repeats"
    )

    verify = add(
        commands.verify, "check that a model gives the same answers with torchgraft", model, call, json
    )
    verify.add_argument(
        "--variations", type=int, default=5, metavar="N", help="of the inputs to try (default: 5)"
    )
    verify.add_argument("--rtol", type=float, help="relative tolerance (default for float32: 1e-4)")
    verify.add_argument("--atol", type=float, help="absolute tolerance (default for float32: 1e-6)")

    find = add(commands.find, "list the places where a pattern matches", model, json)
    find.add_argument(
        "pattern", help="operators, as in 'relu(linear(x, w, b))', or a module path, as in 'fc[0-9]'"
    )
    find.add_argument(
        "--path", action="store_true", help="read the pattern as a module path, even if it looks like a call"
    )
    find.add_argument("--method", help="the method to search (default: forward, or all if there is none)")

    rewrite = add(commands.rewrite, "apply rules to a model, and save the result", model, json)
    rewrite.add_argument(
        "--rules", type=Path, action="append", required=True, metavar="FILE", help="a rule file; repeats"
    )
    rewrite.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="where to save the new model"
    )

    add(commands.info, "show versions, CPU features, threads and the library's path", json)
    add(commands.demo, "decompose, compile, check and time a Wide & Deep model")
    return parser
