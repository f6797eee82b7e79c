"""What a checkpoint knows of one git checkout: its position, index and refs, before and after."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from subagents.git.checkout import Checkout
from subagents.git.position import GitPosition, read_position
from subagents.git.repository import Repository
from subagents.git.saved_refs import saved_refs
from subagents.undo.copies import CheckpointFolder


class RefMove(NamedTuple):
    """The object of a ref before and after a run. It is stored as a list of two."""

    before: str
    # This is empty if the run deleted the ref.
    after: str


@dataclass
class KeptCheckout:
    """Where a checkout stood before a run, and where the run has left it so far."""

    checkout: Repository
    # A copy of the checkout's index from before the run.
    index: Path
    before: GitPosition
    after: GitPosition
    # The checkout's branches, tags and stash entries when they were last looked at.
    refs: dict[str, str] = field(default_factory=dict)
    # The refs that the run moved or deleted.
    changed_refs: dict[str, RefMove] = field(default_factory=dict)

    @classmethod
    def from_json(cls, copies: CheckpointFolder, name: str, stored: dict[str, Any]) -> Self:
        """Return the checkout in the folder `name`, as `to_json` stored it."""
        return cls(
            checkout=checkout_in(copies, name),
            index=copies.index(name),
            before=GitPosition(**stored["before"]),
            after=GitPosition(**stored["after"]),
            refs=stored["refs"],
            changed_refs={ref: RefMove(*move) for ref, move in stored["changed_refs"].items()},
        )

    def to_json(self) -> dict[str, Any]:
        """Return what the journal stores of this checkout."""
        return {
            "before": asdict(self.before),
            "after": asdict(self.after),
            "refs": self.refs,
            "changed_refs": self.changed_refs,
        }

    async def git_with_old_index(self, *arguments: str, **options: Any) -> list[str]:
        """Run git against the index as it was before the run, and return the names it prints."""
        env = {"GIT_INDEX_FILE": str(self.index)}
        output = await self.checkout.git(*arguments, env=env, **options)
        return output.names

    async def update(self) -> bool:
        """Note where git stands after a command, and return whether that has changed."""
        position = await read_position(self.checkout)
        refs = await saved_refs(self.checkout)
        has_moved = position != self.after or refs != self.refs
        for ref, sha in self.refs.items():
            if refs.get(ref) != sha:
                original = self.changed_refs[ref].before if ref in self.changed_refs else sha
                self.changed_refs[ref] = RefMove(original, refs.get(ref, ""))
        self.after = position
        self.refs = refs
        return has_moved

    def change(self) -> dict[str, Any] | None:
        """Return what an undo needs, as JSON, or None if there is nothing to take back."""
        moves = {ref: move for ref, move in self.changed_refs.items() if move.before != move.after}
        # A checkout that had no commit has no position to go back to.
        has_moved = self.before != self.after and bool(self.before.commit)
        if not (has_moved or moves):
            return None
        after = self.after if has_moved else self.before
        return {
            "before": asdict(replace(self.before, tips={})),
            "after": asdict(replace(after, tips={})),
            # Where the branch that was checked out must still be, for an undo to move it back.
            "tip": after.tips.get(self.before.branch, ""),
            "refs": {ref: list(move) for ref, move in moves.items() if ref != self.before.branch},
        }


def checkout_in(copies: CheckpointFolder, name: str) -> Checkout:
    """Return the checkout in the folder `name` of a checkpoint's workspace."""
    settings = copies.settings
    path = settings.workspace / name
    return Checkout(name=name, path=path, timeout=settings.git_timeout, scratch=copies.folder)
