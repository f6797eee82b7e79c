"""Shows the model the commits that may have broken a branch, and checks its pick among them."""

import re

from subagents.engine import Context
from subagents.forges.breakage import Breakage
from subagents.forges.facts import BranchCommit
from subagents.git.changes import named_changes
from subagents.git.repository import Repository
from subagents.inputs.diffs.packing import pack
from subagents.inputs.diffs.source import DiffSource, read_diff
from subagents.runner.sizing import start_of

INSTRUCTIONS = """
The branch turned red with one of the commits that come last.
commit: the id of the one that most likely caused this failure, or empty if none fits."""

_LONGEST_SUBJECT = 200
# This much of a commit's share is left for the line with its id and subject.
_HEADING_TOKENS = 30


async def suspects_text(
    context: Context, repository: Repository, breakage: Breakage, tokens: int
) -> str:
    """Return each suspect commit's subject and diff, in equal shares of `tokens`."""
    share = tokens // len(breakage.suspects)
    parts = []
    for commit in breakage.suspects:
        text = context.redact(f"# Commit {commit.sha[:7]}: {commit.subject[:_LONGEST_SUBJECT]}")
        if await repository.find_commit(commit.sha):
            source = DiffSource(repository, await named_changes(repository, commit.sha))
            _, diff = await read_diff(context, source)
            text += f"\n{pack(diff, share - _HEADING_TOKENS).text}"
        parts.append(start_of(text, share))
    return "\n\n".join(parts)


def likely_commit(breakage: Breakage, picked: str) -> BranchCommit | None:
    """Return the suspect whose id the model `picked`, if it is one.

    If there is just one commit since the last green one, return that whatever the model said.
    """
    if breakage.culprit:
        return breakage.culprit
    picked_id = re.search("[0-9a-f]{7,64}", picked.lower())
    if picked_id is None:
        return None
    return next(
        (commit for commit in breakage.suspects if commit.sha.startswith(picked_id[0])), None
    )
