"""Keeping a run's edits to mirrors as patches, so that they outlive its process and checkout."""

import base64
from dataclasses import asdict
from typing import Any

from subagents.base.errors import GoferError
from subagents.checkouts.patches import BASE_LINE, patch_name
from subagents.checkouts.starting import CheckoutStart
from subagents.checkouts.topic import Topic
from subagents.engine import Context
from subagents.pipelines.runs.records import run_row


async def take_patches(context: Context) -> dict[str, bytes]:
    """Return all that the run has changed so far as patches, by file name."""
    workbench = context.workbench
    if workbench is None:
        return {}
    patches = [await workbench.patch(work) for work in list(workbench.own.values())]
    return {patch.name: patch.data for patch in patches}


def pushed_branches(context: Context) -> dict[str, dict[str, Any]]:
    """Return the stored form of each branch that the run has pushed, by repository name."""
    workbench = context.workbench
    if workbench is None:
        return {}
    pushed = [work for work in workbench.own.values() if work.topic.is_pushed]
    return {work.source.name: asdict(work.topic) for work in pushed}


async def restore_work(context: Context, run: str) -> None:
    """Let the remaining tasks see what the earlier ones changed, and add to their pull requests."""
    row = await context.database.read(lambda session: run_row(session, run))
    workbench = context.workbench
    assert workbench
    for mirror in context.scope.repositories:
        patch = base64.b64decode(row.files.get(patch_name(mirror.name), ""))
        topic = row.branches.get(mirror.name)
        if not (patch or topic):
            continue
        try:
            checkout = await workbench.check_out(mirror, _start_of(patch, topic))
            if patch:
                await checkout.git.git("apply", "--index", stdin=patch)
        except GoferError as error:
            raise GoferError(
                f"The run's changes to {mirror.name} cannot be restored ({error}). "
                "Take the patch from its status, and start a new run."
            ) from None


def _start_of(patch: bytes, topic: dict[str, Any] | None) -> CheckoutStart | None:
    """Return where a checkout has to begin for `patch` to apply, or None for the run's commit.

    `topic` is the stored form of the branch that the run has pushed, or None if it has pushed none.
    """
    if topic:
        return CheckoutStart(own=Topic(**topic))
    first_line = patch.partition(b"\n")[0]
    if first_line.startswith(BASE_LINE):
        return CheckoutStart(first_line.removeprefix(BASE_LINE).decode())
    return None
