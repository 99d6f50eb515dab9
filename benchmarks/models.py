"""Times whole models under torchgraft and its peers, and prints a Markdown table.

python -m benchmarks.models [MODEL ...] [--peers PEER ...] [--threads N] [--trained] [--unfrozen]
"""

import argparse
from functools import partial

from benchmarks.contenders import PEERS, stock
from benchmarks.harness import measure, print_header, print_row, set_up
from benchmarks.trained import TRAINED, title
from benchmarks.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    known = WORKLOADS | TRAINED
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(known))
    parser.add_argument("--trained", action="store_true", help="with no MODEL, run the public models")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument(
        "--unfrozen", action="store_true", help="compare with stock TorchScript, neither frozen"
    )
    options = parser.parse_args()
    if unknown := set(options.models) - known.keys():
        parser.error(f"no such model: {', '.join(sorted(unknown))}")

    set_up(options.threads)
    peers = (
        {"unfrozen": partial(stock, frozen=False)}
        if options.unfrozen
        else {p: PEERS[p] for p in options.peers}
    )
    print_header(peers)
    for name in options.models or (TRAINED if options.trained else WORKLOADS):
        print_row(measure(title(name), known[name], peers, not options.unfrozen, options.rounds))


if __name__ == "__main__":
    main()
