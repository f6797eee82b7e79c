"""Edits to a mirror live in the run's own checkout. As patches, they outlive its process."""

from collections.abc import Mapping

from subagents.base.errors import GoferError
from subagents.checkouts.patches import BASE_LINE, patch_name
from subagents.checkouts.starting import Start
from subagents.engine import Context


async def take_patches(context: Context) -> dict[str, bytes]:
    """All that the run has changed so far, by file name."""
    workbench = context.workbench
    if workbench is None:
        return {}
    patches = [await workbench.patch(work) for work in list(workbench.own.values())]
    return {patch.name: patch.data for patch in patches}


async def restore_patches(context: Context, patches: Mapping[str, bytes]) -> None:
    """Let the remaining tasks see what the earlier ones changed."""
    workbench = context.workbench
    assert workbench
    for mirror in context.scope.repositories:
        patch = patches.get(patch_name(mirror.name))
        if patch:
            base = patch.partition(b"\n")[0].removeprefix(BASE_LINE)
            try:
                start = Start(base.decode()) if patch.startswith(BASE_LINE) else None
                checkout = await workbench.check_out(mirror, start)
                await checkout.git.git("apply", "--index", stdin=patch)
            except GoferError as error:
                raise GoferError(
                    f"The run's changes to {mirror.name} cannot be restored ({error}). "
                    "Take the patch from its status, and start a new run."
                ) from None
