"""Runs the programs of a range of seeds, and prints each one that differs, shrunk.

python -m python_tests.fuzzing FIRST COUNT [--aim AIM] [--threads N] [--fuser nnc] [--guard-pages] [--writes]
"""

import argparse
import faulthandler
import gc
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import torch

import torchgraft
from python_tests.fuzzing.generate import AIMS, generate
from python_tests.fuzzing.judge import judge
from python_tests.fuzzing.shrink import shrink


def examine(seed, fuser="auto", writes_constants=False, aim="all"):
    """A report or None, and whether compiled code ran."""
    program = replace(generate(seed, aim), writes_constants=writes_constants)
    before = torchgraft.stats()["compiled_calls"]
    found = judge(program, fuser)
    was_compiled = torchgraft.stats()["compiled_calls"] > before
    if not found:
        return None, was_compiled
    smallest = shrink(program, lambda smaller: (judge(smaller, fuser) or "")[:5] == found[:5])
    return f"seed {seed}: {judge(smallest, fuser)}\n{smallest}", was_compiled


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument(
        "--aim",
        choices=AIMS,
        default="all",
        help="many sizes; large ones; scatters, scans and loops; or sampling and contractions",
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--fuser", default="auto")
    parser.add_argument("--guard-pages", action="store_true", help="crash on a read or write past a tensor")
    parser.add_argument("--writes", action="store_true", help="write to the constants after compiling")
    options = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    if options.guard_pages:
        torch.ops.load_library(Path(__file__).parents[2] / "build/cmake/test/libguarded_allocator.so")
    gc.freeze()  # Each collection would walk all of torch.
    differing = compiled = 0
    for seed in range(options.first, options.first + options.count):
        print(seed, end="\r", file=sys.stderr)  # After a crash, this is the one.
        report, was_compiled = examine(seed, options.fuser, options.writes, options.aim)
        compiled += was_compiled
        if report:
            differing += 1
            print(report, flush=True)
    print(f"{options.count} programs, {compiled} ran compiled code, {differing} differ")
    sys.exit(1 if differing else 0)


if __name__ == "__main__":
    main()
