"""The commits that may have broken the tests, and which of them to try next."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from subagents.testing.runs import TestTally


class Suspects:
    """Sets of commits are bits of an integer, so that thousands stay quick."""

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        """`parents` has every commit after its own. The last one fails."""
        self.parents = parents
        self.bad = list(parents)[-1]
        self._bit = {commit: 1 << at for at, commit in enumerate(parents)}
        # Each commit with all that it holds.
        self._held: dict[str, int] = {}
        for commit, own in parents.items():
            self._held[commit] = self._bit[commit]
            for parent in own:
                self._held[commit] |= self._held.get(parent, 0)
        self._left = self._held[self.bad]
        self._skipped = set[str]()

    @property
    def left(self) -> list[str]:
        """The newest first."""
        return [commit for commit in reversed(self._bit) if self._left & self._bit[commit]]

    def learn(self, tallies: Mapping[str, TestTally]) -> int:
        """Gives how many of them failed and bear on the search."""
        for commit, tally in tallies.items():
            if tally.is_skipped:
                self._skipped.add(commit)
            elif tally.passes:
                self._left &= ~self._held[commit]
        # A failure that a later commit has mended is another story.
        failed = [it for it in self.left if it in tallies and tallies[it].failures]
        if failed:
            self.bad = min(failed, key=self._weight)
            self._left &= self._held[self.bad]
        return len(failed)

    def to_try(self, most: int) -> list[str]:
        """Those that cut the rest into equal shares. None are left when the search is over."""
        weights = {commit: self._weight(commit) for commit in self.left}
        untried = [it for it in weights if it != self.bad and it not in self._skipped]
        fences = sorted({0, *(weights[it] for it in weights.keys() - untried)})
        gaps = [(low, high) for low, high in pairwise(fences) if high - low > 1]
        # What lies between two skipped commits is likely to be skipped too.
        outer = [gap for gap in gaps if gap[0] == 0 or gap[1] == len(weights)]
        gaps = outer or sorted(gaps, key=lambda gap: gap[0] - gap[1])[:most] or [(0, len(weights))]
        cuts = max(1, most // len(gaps))
        chosen = []
        for low, high in gaps[:most]:
            for cut in range(1, cuts + 1):
                if untried:
                    target = low + (high - low) * cut / (cuts + 1)
                    chosen.append(min(untried, key=lambda it: abs(weights[it] - target)))
                    untried.remove(chosen[-1])
        return chosen

    def _weight(self, commit: str) -> int:
        return (self._held[commit] & self._left).bit_count()
