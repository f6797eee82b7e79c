"""The commits that may have broken the tests, and which of them to try next."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from subagents.testing.tally import TestTally


class _Gap(NamedTuple):
    """A stretch of untried suspects, between two weights at which something is known."""

    low: int
    high: int

    @property
    def width(self) -> int:
        return self.high - self.low


class Suspects:
    """The commits that may still be the first to fail the tests.

    A set of commits is kept as the bits of an integer, so that thousands stay quick. The weight of
    a commit is the number of suspects in its history, itself included.
    """

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        """Start from the parents of each commit, oldest commit first. The last commit fails."""
        self.parents = parents
        # The oldest commit that is known to fail.
        self.bad = list(parents)[-1]
        self._bit = {commit: 1 << index for index, commit in enumerate(parents)}
        # The set of each commit and its ancestors.
        self._history: dict[str, int] = {}
        for commit, its_parents in parents.items():
            self._history[commit] = self._bit[commit]
            for parent in its_parents:
                self._history[commit] |= self._history.get(parent, 0)
        self._suspected = self._history[self.bad]
        self._skipped: set[str] = set()

    @property
    def left(self) -> list[str]:
        """Return the commits that are still suspected, the newest first."""
        return [commit for commit in reversed(self._bit) if self._suspected & self._bit[commit]]

    def learn(self, tallies: Mapping[str, TestTally]) -> int:
        """Narrow the suspects by these results, and return how many suspects failed."""
        for commit, tally in tallies.items():
            if tally.is_skipped:
                self._skipped.add(commit)
            elif tally.passes:
                self._suspected &= ~self._history[commit]
        # Only the remaining suspects count: an ancestor of a commit that passes is cleared even if
        # it fails, since its failure has been mended.
        failed = [commit for commit in self.left if commit in tallies and tallies[commit].failures]
        if failed:
            self.bad = min(failed, key=self._weight)
            self._suspected &= self._history[self.bad]
        return len(failed)

    def to_try(self, most: int, likely: Collection[str] = ()) -> list[str]:
        """Return up to `most` commits that cut the `likely` suspects, or else all, evenly.

        The list is empty when the search is over.
        """
        weights = {commit: self._weight(commit) for commit in self.left}
        untried = [sha for sha in weights if sha != self.bad and sha not in self._skipped]
        first = self._likely_to_try(untried, most, likely)
        if first:
            return first
        known_weights = {weights[commit] for commit in weights.keys() - untried}
        gaps = _gaps_to_search(known_weights, len(weights), most)
        cuts_per_gap = max(1, most // len(gaps))
        chosen = []
        for gap in gaps[:most]:
            for cut in range(1, cuts_per_gap + 1):
                if untried:
                    target = gap.low + gap.width * cut / (cuts_per_gap + 1)
                    nearest = min(untried, key=lambda commit: abs(weights[commit] - target))
                    untried.remove(nearest)
                    chosen.append(nearest)
        return chosen

    def _likely_to_try(self, untried: list[str], most: int, likely: Collection[str]) -> list[str]:
        """Return likely commits at even distances. With none left, a bad one's parents."""
        if self._skipped:  # Likely commits may lie in a long stretch that cannot be tested.
            return []
        candidates = [commit for commit in untried if commit in likely]
        if not candidates and self.bad in likely:
            return [parent for parent in self.parents[self.bad] if parent in untried][:most]
        cuts = (len(candidates) * cut // (most + 1) for cut in range(1, most + 1))
        return list(dict.fromkeys(candidates[cut] for cut in cuts)) if candidates else []

    def _weight(self, commit: str) -> int:
        """Return the number of suspects among `commit` and its ancestors."""
        return (self._history[commit] & self._suspected).bit_count()


def _gaps_to_search(known_weights: set[int], total: int, most: int) -> list[_Gap]:
    """Return the stretches of untried commits to cut next, out of `total` suspects.

    `known_weights` are those of the bad commit and of the skipped ones. What lies between two
    skipped commits is likely to be skipped too, so the stretches at both ends come first. Once
    those are used up, the `most` widest of the others are returned.
    """
    bounds = sorted({0, *known_weights})
    gaps = [_Gap(low, high) for low, high in pairwise(bounds) if high - low > 1]
    if not gaps:
        return [_Gap(0, total)]
    at_the_ends = [gap for gap in gaps if gap.low == 0 or gap.high == total]
    if at_the_ends:
        return at_the_ends
    return sorted(gaps, key=lambda gap: gap.width, reverse=True)[:most]
