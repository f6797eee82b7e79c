"""Where lines of work that share commits off the default branch part from each other."""

from collections.abc import Sequence

from subagents.git.command import as_lines
from subagents.radar.scratch import Scratch


class Ancestry:
    """Answers for any two tips without starting git, since there can be thousands of pairs.

    A set of commits is a number with one bit for each, and the newest commit has the lowest.
    """

    def __init__(self, walk: str) -> None:
        """`walk` is what `rev-list --topo-order --parents` prints for the commits in question."""
        self._parents = {sha: parents for sha, *parents in map(str.split, walk.splitlines())}
        on_default = {sha for parents in self._parents.values() for sha in parents}
        on_default -= self._parents.keys()
        self._commits = [*self._parents, *on_default]
        self._positions = {sha: position for position, sha in enumerate(self._commits)}
        self._off_default = (1 << len(self._parents)) - 1
        self._ancestors: dict[str, int] = {}

    def fork_of(self, one: str, other: str) -> str | None:
        """Return their newest common commit, or None if the default branch has all of those."""
        common = self._ancestors_of(one) & self._ancestors_of(other) & self._off_default
        if not common:
            return None
        return self._commits[(common & -common).bit_length() - 1]

    def is_only_merge_base(self, fork: str, one: str, other: str) -> bool:
        """Return False where they may have a second one, as after criss-cross merges."""
        before = self._ancestors_of(fork)
        mine = self._ancestors_of(one) & ~before
        theirs = self._ancestors_of(other) & ~before
        have_both_merged_default = min(mine, theirs) > self._off_default
        return not (mine & theirs or have_both_merged_default)

    def count_common(self, one: str, other: str) -> int:
        return (self._ancestors_of(one) & self._ancestors_of(other)).bit_count()

    def _ancestors_of(self, tip: str) -> int:
        if tip not in self._positions:
            return 0
        if tip not in self._ancestors:
            seen = {tip}
            waiting = [tip]
            bits = bytearray(len(self._commits) // 8 + 1)
            while waiting:
                commit = waiting.pop()
                byte, bit = divmod(self._positions[commit], 8)
                bits[byte] |= 1 << bit
                parents = set(self._parents.get(commit, ())) - seen
                seen |= parents
                waiting += parents
            self._ancestors[tip] = int.from_bytes(bits, "little")
        return self._ancestors[tip]


async def read_ancestry(scratch: Scratch, tips: Sequence[str], trunk: str) -> Ancestry:
    walk = await scratch.git(
        "rev-list", "--topo-order", "--parents", "--stdin", stdin=as_lines([*tips, f"^{trunk}"])
    )
    return Ancestry(walk.text)
