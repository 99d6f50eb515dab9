"""Draws docs/speed.svg from the first two tables of docs/benchmarks.md.

python -m benchmarks.chart
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
SERIES = {"one thread": "#1d4ed8", "two threads": "#93c5fd"}


def ratios(table: str) -> dict[str, float]:
    titles, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    return {row[1]: float(row[titles.index("best peer / torchgraft")]) for row in rows}


def main() -> None:
    tables = re.findall(r"(?m)(?:^\|.*\n)+", (DOCS / "benchmarks.md").read_text())
    one, two = map(ratios, tables[:2])
    models = sorted(one, key=one.__getitem__)
    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif", "font.size": 9}
    )
    figure, axes = plt.subplots(figsize=(7.5, 5.5), layout="constrained")
    for shift, series, (label, colour) in zip((0.2, -0.2), (one, two), SERIES.items(), strict=True):
        values = [series[model] for model in models]
        places = [row + shift for row in range(len(models))]
        bars = axes.barh(places, [value - 1 for value in values], 0.4, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3, fontsize=8)
    axes.axvline(1, color="#334155", linewidth=1)
    axes.set(xscale="log", xlim=(0.8, 1.3 * max(*one.values(), *two.values())))
    axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
    axes.set_yticks(range(len(models)), models)
    axes.set_xlabel("Times as fast as the best peer")
    axes.minorticks_off()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
