"""Finding the branches whose work reached the default branch under other commit ids."""

from collections import defaultdict
from collections.abc import Collection

from subagents.errors import GitError
from subagents.git.command import explain_failure, run_git
from subagents.git.divergence import History, as_lines
from subagents.git.repository import Repository
from subagents.git.scripts import script

# The default branch's newest commits in which a squash is looked for, and the longest branch
# that is looked for commit by commit.
MAX_LANDED, _MAX_REBASED = 1000, 100


async def landed_tips(repository: Repository, history: History, known: dict[str, str]) -> set[str]:
    """The tips that were merged, squashed or rebased in. `known` caches patch ids, and grows."""
    landed = {tip for tip, branch in history.branches.items() if not branch.own}
    pending = {
        tip: branch for tip, branch in history.branches.items() if branch.own and branch.base
    }
    if not pending:
        return landed
    mainline = [sha for sha in history.mainline if sha not in history.merges][:MAX_LANDED]
    steps = {
        tip: [sha for sha in branch.own if sha not in history.merges]
        for tip, branch in pending.items()
        if 1 < len(branch.own) <= _MAX_REBASED
    }
    await _learn(repository, [f"{tip} {branch.base}" for tip, branch in pending.items()], known)
    await _learn(repository, {*mainline, *(sha for own in steps.values() for sha in own)}, known)

    # A change that the branch itself inherited is being made again, after a revert.
    lacking: dict[str, int] = defaultdict(int)
    for sha in mainline:
        lacking[known[sha]] |= ~history.mainline[sha]
    lacking[""] = 0
    for index, (tip, branch) in enumerate(history.branches.items()):
        if tip not in pending:
            continue
        whole = known[f"{tip} {branch.base}"]
        parts = [known[sha] for sha in steps.get(tip, ()) if known[sha]]
        is_squashed = lacking[whole] >> index & 1
        is_rebased = parts and all(lacking[part] >> index & 1 for part in parts)
        is_caught_up = not whole and not history.merges.isdisjoint(branch.own)
        if is_squashed or is_rebased or is_caught_up:
            landed.add(tip)
    return landed


async def _learn(repository: Repository, changes: Collection[str], known: dict[str, str]) -> None:
    """Add the patch id of each `COMMIT` or `COMMIT BASE`; it is empty for an empty change."""
    if not (missing := [change for change in changes if change not in known]):
        return
    output = await run_git(
        [script("git-patch-ids.sh")],
        program="sh",
        cwd=repository.path,
        env=await repository.environment(),
        timeout=repository.timeout,
        stdin=as_lines(missing),
    )
    if "fatal: " in output.stderr:
        raise GitError(explain_failure(output.stderr, repository.path))
    found = {sha: patch for patch, sha in map(str.split, output.text.splitlines())}
    known.update((change, found.get(change.split()[0], "")) for change in missing)
