"""Replays real commits: each gets a message from its diff and the history before it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.base.errors import GoferError, ModelError
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.errands.git_commit_msg import ERRAND, CommitRequest, write_message
from subagents.errands.git_commit_msg.commitlint import CONFIG_FILES, read_rules
from subagents.errands.git_commit_msg.conventions import HEADER
from subagents.errands.git_commit_msg.linting import broken_rules, find_commitlint
from subagents.git.replays import commits_to_replay
from subagents.git.repository import Changes, Repository
from subagents.inputs.diffs.source import DiffSource
from subagents.inputs.selection.queries import select_one


@dataclass(frozen=True)
class Replay:
    """One commit: its author's message and Gofer's, each judged by commitlint."""

    sha: str
    # The author's first line, and the commitlint rules that their message breaks.
    original: str
    original_broken_rules: list[str]
    # None when the model gave no usable answer; `error` then says why.
    message: str | None
    error: str | None
    broken_rules: list[str]
    seconds: float
    usage: Usage


@dataclass(frozen=True)
class Evaluation:
    """The totals of all replays. A message is valid if it breaks no commitlint rule."""

    repo: str
    commits: int
    answered: int
    valid: int
    originals_valid: int
    # Commits whose author gave a type, and those of them where Gofer gave the same.
    typed: int
    same_type: int
    # What always answering the commonest type would score, for comparison.
    commonest_type: int
    replays: list[Replay]
    usage: Usage


async def evaluate(
    context: Context, repo: str | None, most: int, progress: Callable[[Replay], None]
) -> Evaluation:
    """Write messages for up to `most` past commits, and call `progress` after each."""
    commitlint = find_commitlint()
    context = replace(context, use_cache=False)
    async with context.step("evaluate") as step:
        repository = await select_one(step, repo)
    replays = []
    usage = Usage()
    for sha, parent, original in await commits_to_replay(repository, most):
        replays.append(await _replay(context, repository, sha, parent, original, commitlint))
        usage.add(replays[-1].usage)
        progress(replays[-1])
    if not replays:
        raise GoferError(
            f"{repository.name} has no commit to replay: its first commit, merges and bots' "
            "commits are skipped. If the clone is shallow, run git fetch --unshallow in it. "
            "Otherwise choose another repository."
        )
    types = [(_type_of(replay.original), _type_of(replay.message)) for replay in replays]
    authors_types = Counter(authors for authors, _ in types if authors)
    return Evaluation(
        repo=repository.name,
        commits=len(replays),
        answered=sum(replay.message is not None for replay in replays),
        valid=sum(replay.message is not None and not replay.broken_rules for replay in replays),
        originals_valid=sum(not replay.original_broken_rules for replay in replays),
        typed=authors_types.total(),
        same_type=sum(authors == gofers for authors, gofers in types if authors),
        commonest_type=max(authors_types.values(), default=0),
        replays=replays,
        usage=usage,
    )


async def _replay(
    context: Context, repository: Repository, sha: str, parent: str, original: str, commitlint: Path
) -> Replay:
    """Write a message for one past commit, and judge it and the `original` with commitlint."""
    # The commit is given as staged changes, since a range would show the author's own message.
    source = DiffSource(repository, Changes("staged", f"commit {sha[:7]}", parent, sha, None))
    rules = read_rules(await source.read_files(CONFIG_FILES)).own
    # This comes first, so that a broken commitlint is found out before any money is spent.
    original_broken = await broken_rules(commitlint, original, rules)
    message = None
    error = None
    try:
        async with context.step(ERRAND.name) as step:
            request = CommitRequest(style="conventional")
            message = (await write_message(step, source, request)).message
    except ModelError as failure:
        error = str(failure)
    seconds = round(step.span.seconds, 2)
    broken = await broken_rules(commitlint, message, rules) if message else []
    title = context.redact(original.strip().partition("\n")[0])
    return Replay(sha, title, original_broken, message, error, broken, seconds, step.span.usage)


def _type_of(message: str | None) -> str | None:
    """Return the Conventional Commits type of a message, such as `fix`, if it has one."""
    header = HEADER.match(message or "")
    return header["type"].lower() if header else None
