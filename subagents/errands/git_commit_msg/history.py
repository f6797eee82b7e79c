"""What git knows that bears on a commit message."""

from subagents.base.concurrency import together
from subagents.errands.git_commit_msg.commitlint import CONFIG_FILES
from subagents.errands.git_commit_msg.conventions import CommitStyle, Conventions, learn_conventions
from subagents.inputs.diffs.source import DiffSource

_RECENT = 50
_SQUASHED = 30
_MAX_LOG_BYTES = 300_000


async def conventions_of(source: DiffSource, style: CommitStyle | None) -> Conventions:
    repository = source.repository
    changes = source.changes
    start = changes.base if changes else (repository and repository.revision) or "HEAD"
    history, config_files = await together(
        _log(source, "%B", _RECENT, start), source.read_files(CONFIG_FILES)
    )
    return learn_conventions(history, config_files, changes.branch if changes else None, style)


async def squashed_subjects(source: DiffSource) -> list[str]:
    """The first lines of the commits in a range, the latest first."""
    changes = source.changes
    if not (changes and changes.source == "range"):
        return []
    return await _log(source, "%s", _SQUASHED, f"{changes.base}..{changes.head}")


async def _log(source: DiffSource, shape: str, most: int, revisions: str) -> list[str]:
    if source.repository is None:
        return []
    output = await source.repository.git(
        *("log", "-z", f"-{most}", f"--format={shape}", "--no-merges", "--no-notes", revisions),
        "--",
        # Before the first commit, or from a tree, there is no history to follow.
        ok=(0, 128),
        limit=_MAX_LOG_BYTES,
    )
    messages = (message.replace("\r\n", "\n").strip() for message in output.text.split("\0"))
    return [message for message in messages if message]
