"""The commits that may have turned a branch red, and the model's pick among them."""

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


async def suspects_text(
    context: Context, repository: Repository, breakage: Breakage, tokens: int
) -> str:
    """Each one's subject and diff, in equal shares."""
    share = tokens // len(breakage.suspects)
    parts = []
    for commit in breakage.suspects:
        text = context.redact(f"# Commit {commit.sha[:7]}: {commit.subject[:200]}")
        if await repository.find_commit(commit.sha):
            source = DiffSource(repository, await named_changes(repository, commit.sha))
            text += f"\n{pack((await read_diff(context, source))[1], share - 30).text}"
        parts.append(start_of(text, share))
    return "\n\n".join(parts)


def likely_commit(breakage: Breakage, picked: str) -> BranchCommit | None:
    """Only a suspect counts. If there is just one since the last green commit, it is that."""
    if breakage.culprit:
        return breakage.culprit
    named = re.search("[0-9a-f]{7,64}", picked.lower())
    return next((one for one in breakage.suspects if named and one.sha.startswith(named[0])), None)
