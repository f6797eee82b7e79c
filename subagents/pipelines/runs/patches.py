"""Edits to a mirror live in a throwaway checkout. As patches, they outlive its process."""

from collections.abc import Mapping

from subagents.base.errors import GitError, GoferError
from subagents.checkouts.workbench import patch_name
from subagents.engine import Context


async def take_patches(context: Context) -> dict[str, bytes]:
    """All that the run has changed so far, by file name."""
    if (workbench := context.workbench) is None:
        return {}
    patches = [await workbench.patch(name) for name in list(workbench.temp_checkouts)]
    return {patch.name: patch.data for patch in patches}


async def restore_patches(context: Context, patches: Mapping[str, bytes]) -> None:
    """Let the remaining tasks see what the earlier ones changed."""
    workbench = context.workbench
    assert workbench
    for mirror in context.scope.repositories:
        if patch := patches.get(patch_name(mirror.name)):
            checkout = await workbench.check_out(mirror)
            try:
                await checkout.folder.git("apply", "--index", stdin=patch)
            except GitError as error:
                raise GoferError(
                    f"The run's changes to {mirror.name} cannot be restored ({error}). "
                    "Take the patch from its status, and start a new run."
                ) from None
            # Cached answers about the mirror as it was no longer hold.
            workbench.changes.written[mirror.name] = None
