"""What `explain` reports."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import RenderableType
from rich.table import Table

from torchgraft._tools.gradients import Gradients
from torchgraft._tools.graph_node import GraphNode
from torchgraft._tools.report import Report, TableData, duration, line, pluralize, short_source, table

MAX_ROWS = 20
"""The limit for a table in the terminal. The HTML page has none."""
MIN_SHARE = 0.0005
"""A row that would show as 0.0% is only in the JSON."""
MAX_NAMED_OPERATORS = 8


@dataclass(frozen=True)
class Region:
    """A part of the model that is compiled as one."""

    number: int
    source: str
    """The source line of its first operator, as in "model.py:12"."""
    operators: dict[str, int]
    """How many of each kind it holds, the most frequent first."""
    runs: float
    """Runs and seconds are averages for one call of the model."""
    seconds: float
    backward_runs: float
    """Those of its backward, which are not part of `runs` and `seconds`."""
    backward_seconds: float


@dataclass(frozen=True)
class LeftOut:
    """The operators of one kind and source line that PyTorch runs, outside any region."""

    operator: str
    reason: str
    source: str
    runs: float
    """Runs and seconds are averages for one call of the model."""
    seconds: float


@dataclass(frozen=True)
class GuardMiss:
    """Runs in which a region, or a guarded rule, fell back to the original nodes."""

    region: int | None
    """None for the guard of a rule."""
    cause: str
    runs: float
    """The average for one call of the model."""
    in_backward: bool


@dataclass(frozen=True)
class Listing:
    """A graph after a pass, a region's loop IR, or its assembly."""

    region: int | None
    """None for a whole function."""
    stage: str
    text: str

    @property
    def title(self) -> str:
        """The region and the stage."""
        return f"{'Function' if self.region is None else f'Region {self.region}'}: {self.stage}"


@dataclass(frozen=True)
class Explanation(Report):
    """The result of `explain`. Times are those of a warm call."""

    signature: str
    inputs: list[str]
    more_inputs: int
    """How many calls with other arguments the averages include."""
    seconds: float
    compiled_share: float
    """The fraction of `seconds` that is spent in compiled code."""
    left_out_share: float
    """The fraction in operators outside the regions, and in fallbacks. The rest is call overhead,
    and what a host's backward does outside the regions."""
    records_gradients: bool
    """Whether autograd records the calls."""
    gradients: Gradients
    regions: list[Region]
    left_out: list[LeftOut]
    """The most costly first."""
    guard_misses: list[GuardMiss]
    registered_rules: dict[str, int]
    """How often each of the user's rules fired."""
    built_in_rules: dict[str, int]
    advice: list[str]
    listings: list[Listing]
    graph: list[GraphNode]

    def to_html(self) -> str:
        """One self-contained page, with a picture of the graph.

        Raises:
            RuntimeError: Graphviz's `dot` is not installed.
        """
        from torchgraft._tools.html_page import render_page  # Its libraries are slow to import.

        return render_page(
            signature=self.signature,
            inputs=self.inputs,
            summary=self._summary(),
            compiled_share=self.compiled_share,
            left_out_share=self.left_out_share,
            advice=self.advice,
            tables=self._tables(),
            graph=self.graph,
            listings=[(one.title, one.text) for one in self.listings],
        )

    def _summary(self) -> str:
        rest = max(0, 1 - self.compiled_share - self.left_out_share)
        mode = f" {self.gradients}" if self.gradients.are_computed else ""
        average = (
            f" These are averages over {self.more_inputs + 1} sets of inputs." if self.more_inputs else ""
        )
        overhead = (
            "Python, the interpreter and the rest of the backward"
            if self.gradients.backward
            else "Python and the interpreter"
        )
        return (
            f"{self.compiled_share:.0%} of a {duration(self.seconds)} call{mode} runs compiled, in "
            f"{pluralize(len(self.regions), 'region')}. "
            f"{self.left_out_share:.0%} runs in PyTorch's operators, and {rest:.0%} in {overhead}.{average}"
        )

    def _is_visible(self, seconds: float) -> bool:
        return seconds / self.seconds >= MIN_SHARE

    def _cost(self, runs: float, seconds: float) -> list[str]:
        return [
            f"{runs:.3g}" if runs < 100 else f"{runs:,.0f}",
            duration(seconds),
            f"{seconds / self.seconds:.1%}",
        ]

    def _tables(self) -> list[TableData]:
        """The tables that have any rows."""
        costs = [">runs", ">time", ">share"]
        regions = [
            [
                str(one.number),
                _by_count(one.operators, MAX_NAMED_OPERATORS),
                short_source(one.source),
                *self._cost(one.runs, one.seconds),
            ]
            for one in sorted(self.regions, key=lambda one: -one.seconds)
            if self._is_visible(one.seconds)
        ]
        backwards = [
            [str(one.number), short_source(one.source), *self._cost(one.backward_runs, one.backward_seconds)]
            for one in sorted(self.regions, key=lambda one: -one.backward_seconds)
            if self._is_visible(one.backward_seconds)
        ]
        left_out = [
            [
                one.operator.removeprefix("aten::"),
                one.reason,
                short_source(one.source),
                *self._cost(one.runs, one.seconds),
            ]
            for one in self.left_out
            if self._is_visible(one.seconds)
        ]
        misses = [
            [
                str(one.region or "rule"),
                ("in the backward: " if one.in_backward else "") + one.cause,
                f"{one.runs:.3g}",
            ]
            for one in self.guard_misses
        ]
        rules = [
            [origin, _by_count(counts, len(counts))]
            for origin, counts in (("registered", self.registered_rules), ("built in", self.built_in_rules))
            if counts
        ]
        tables = [
            ("Regions", [">region", "operators", "starts at", *costs], regions),
            ("Backward", [">region", "starts at", *costs], backwards),
            ("Left out", ["operator", "reason", "source", *costs], left_out),
            ("Guard misses", [">region", "cause", ">runs"], misses),
            ("Rules that fired", ["origin", "rules"], rules),
        ]
        return [one for one in tables if one[2]]

    def _renderables(self) -> Iterator[RenderableType]:
        for listing in self.listings:
            yield line(listing.title, "bold")
            text = line(listing.text.expandtabs())
            text.no_wrap, text.overflow = True, "ignore"
            yield text
        yield line(f"{self.signature} on ({', '.join(self.inputs)})", "dim")
        yield line(self._summary(), "bold")
        for title, headers, rows in self._tables():
            yield line(f"\n{title}", "bold cyan")
            yield table(headers, rows[:MAX_ROWS])
            if len(rows) > MAX_ROWS:
                yield line(f"and {len(rows) - MAX_ROWS:,} more, which --html and --json list", "dim")
        if self.advice:
            yield line("\nAdvice", "bold cyan")
            bullets = Table.grid(padding=(0, 1))
            for one in self.advice:
                bullets.add_row("-", line(one))
            yield bullets


def _by_count(counts: dict[str, int], most: int) -> str:
    ordered = sorted(counts.items(), key=lambda item: -item[1])
    names = [f"{count} {name.removeprefix('aten::')}" for name, count in ordered[:most]]
    rest = sum(count for _, count in ordered[most:])
    return ", ".join([*names, f"{rest} more"] if rest else names)
