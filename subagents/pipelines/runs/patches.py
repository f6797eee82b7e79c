"""Edits to a mirror live in a throwaway checkout. As patches, they outlive its process."""

from collections.abc import Mapping

from subagents.context import Context
from subagents.errors import GitError, GoferError


def _file_of(mirror: str) -> str:
    return f"{mirror.replace('/', '-')}.patch"


async def take_patches(context: Context) -> dict[str, bytes]:
    """All that the run has changed so far, by file name."""
    if (workbench := context.workbench) is None:
        return {}
    patches = {}
    for name, throwaway in list(workbench.throwaways.items()):
        patch = await throwaway.patch(workbench.edited.get(name, ()))
        text = context.engine.redact(patch.decode(errors="surrogateescape"))
        patches[_file_of(name)] = text.encode(errors="surrogateescape")
    return patches


async def restore_patches(context: Context, patches: Mapping[str, bytes]) -> None:
    """Let the remaining tasks see what the earlier ones changed."""
    workbench = context.workbench
    assert workbench
    for mirror in context.scope.repositories:
        if patch := patches.get(_file_of(mirror.name)):
            throwaway = await workbench.check_out(mirror)
            try:
                await throwaway.folder.git("apply", "--index", stdin=patch)
            except GitError as error:
                raise GoferError(
                    f"The run's changes to {mirror.name} cannot be restored ({error}). "
                    "Take the patch from its status, and start a new run."
                ) from None
            # Cached answers about the mirror as it was no longer hold.
            workbench.versions.written[mirror.name] = None
