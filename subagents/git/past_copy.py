"""A copy of a repository as it was at one commit, which holds nothing that came later."""

from dataclasses import dataclass, replace
from pathlib import Path

from subagents.git.checkout import Checkout
from subagents.git.command import as_lines
from subagents.git.layout import SHALLOW_FILE
from subagents.git.queries import list_refs, update_refs
from subagents.git.repository import Repository
from subagents.git.scratch_repository import ATTRIBUTES_FILE, ScratchRepository

_BRANCH = "refs/heads/main"


@dataclass(frozen=True, kw_only=True)
class PastCopy(Checkout):
    """A bare repository with no remote, which takes the place of `source` in the workspace.

    It borrows no objects, so no git command can show a later commit, even by its id.
    """

    source: Repository

    @property
    def key(self) -> str:
        """A key of its own, so that it shares no fetch, install or test result with `source`."""
        return f"past:{self.path}"

    def prefix_in(self, workspace: Path) -> str:
        return self.source.prefix_in(workspace)


async def copy_up_to(source: Repository, commit: str, folder: Path, timeout: float) -> PastCopy:
    """Create in `folder` a copy of `commit` with its history, and the tags in that history.

    `timeout` is for the commands that read the whole history.
    """
    copy = PastCopy(
        name=source.name,
        path=folder,
        timeout=source.timeout,
        revision=commit,
        scratch=folder,
        source=source,
    )
    storage = ScratchRepository(folder)
    await storage.create_for(source, is_bare=True, timeout=timeout)
    storage.carry_over(source.layout, SHALLOW_FILE, ATTRIBUTES_FILE)
    # A project may read its version from the tags.
    refs = await list_refs(replace(source, timeout=timeout).git, f"--merged={commit}", "refs/tags/")
    refs[_BRANCH] = commit

    # Packing runs in the copy, since git writes temporary files into the repository that packs.
    storage.borrow_from(source.layout)
    pack = ("pack-objects", "-q", "--revs", str(storage.objects / "pack/pack"))
    await replace(copy, timeout=timeout).git(*pack, stdin=as_lines(refs.values()))
    storage.stop_borrowing()

    await update_refs(copy.git, [f"update {ref} {sha}" for ref, sha in refs.items()])
    await copy.git("symbolic-ref", "HEAD", _BRANCH)
    return copy
