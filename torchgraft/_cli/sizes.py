"""Ranges of sizes in --input, such as the 8..64 of 1x8..64, and the calls that they stand for."""

import random
import re
from collections.abc import Sequence

RANGE = re.compile(r"(?<![\d.])(\d{1,18})\.\.(\d{1,18})(?:/(\d{1,18}))?(?![\d.])")


class Sizes:
    """Replaces each range by one of its sizes. In one call, ranges that are spelled alike have one size."""

    def __init__(self, seed: int, call: int) -> None:
        self.chosen: dict[str, int] = {}
        self._random, self._call = random.Random(f"{seed} {call}"), call

    def fill(self, text: str) -> str:
        """Raises ValueError for a range without sizes."""
        return RANGE.sub(lambda match: str(self.chosen.setdefault(match[0], self._choose(match))), text)

    def _choose(self, match: re.Match[str]) -> int:
        """The first call has the upper ends, the second the lower, and the others sizes between."""
        low, high, step = int(match[1]), int(match[2]), int(match[3] or 1)
        if low > high or step == 0:
            raise ValueError(f"the range {match[0]} is empty: its lower end comes first, and a step is not 0")
        sizes: Sequence[int] = range(low, high + 1, step)
        return (sizes[-1], sizes[0])[self._call] if self._call < 2 else self._random.choice(sizes)
