"""The points at which lines of work part, when they share commits off the default branch."""

from collections.abc import Sequence

from subagents.git.command import as_lines
from subagents.radar.scratch import TrialRepository


class Ancestry:
    """A graph of the commits off the default branch, which compares tips without starting git.

    There can be thousands of pairs to compare. A set of commits is held as a number with one bit
    for each, and the newest commit has the lowest bit.
    """

    def __init__(self, walk: str) -> None:
        """Build the graph from what `git rev-list --topo-order --parents` has printed."""
        self._parents = {sha: parents for sha, *parents in map(str.split, walk.splitlines())}
        on_default = {sha for parents in self._parents.values() for sha in parents}
        on_default -= self._parents.keys()
        self._commits = [*self._parents, *on_default]
        self._positions = {sha: position for position, sha in enumerate(self._commits)}
        # The commits off the default branch have the low bits, and their parents on it the rest.
        self._off_default = (1 << len(self._parents)) - 1
        self._ancestors: dict[str, int] = {}

    def fork_of(self, tip: str, other_tip: str) -> str | None:
        """Return the newest commit off the default branch that two tips share, if there is one."""
        common = self._ancestors_of(tip) & self._ancestors_of(other_tip) & self._off_default
        if not common:
            return None
        lowest_bit = common & -common
        return self._commits[lowest_bit.bit_length() - 1]

    def is_only_merge_base(self, fork: str, tip: str, other_tip: str) -> bool:
        """Return whether `fork` is sure to be the only merge base of two tips.

        They may have a second one after criss-cross merges, or if both merged the default branch.
        """
        up_to_fork = self._ancestors_of(fork)
        since_fork = self._ancestors_of(tip) & ~up_to_fork
        other_since_fork = self._ancestors_of(other_tip) & ~up_to_fork
        # A set is greater than `_off_default` exactly if it has a commit of the default branch.
        have_both_merged_default = min(since_fork, other_since_fork) > self._off_default
        return not (since_fork & other_since_fork or have_both_merged_default)

    def count_common(self, tip: str, other_tip: str) -> int:
        """Return how many commits of the graph two tips share."""
        return (self._ancestors_of(tip) & self._ancestors_of(other_tip)).bit_count()

    def _ancestors_of(self, tip: str) -> int:
        """Return the bits of `tip` and its ancestors, or 0 if it is not in the graph."""
        if tip not in self._positions:
            return 0
        if tip not in self._ancestors:
            visited = {tip}
            waiting = [tip]
            bits = bytearray(len(self._commits) // 8 + 1)
            while waiting:
                commit = waiting.pop()
                byte, bit = divmod(self._positions[commit], 8)
                bits[byte] |= 1 << bit
                parents = set(self._parents.get(commit, ())) - visited
                visited |= parents
                waiting += parents
            self._ancestors[tip] = int.from_bytes(bits, "little")
        return self._ancestors[tip]


async def read_ancestry(scratch: TrialRepository, tips: Sequence[str], trunk: str) -> Ancestry:
    """Return the graph of the commits that `tips` have and the default branch's `trunk` lacks."""
    walk = await scratch.git(
        "rev-list", "--topo-order", "--parents", "--stdin", stdin=as_lines([*tips, f"^{trunk}"])
    )
    return Ancestry(walk.text)
