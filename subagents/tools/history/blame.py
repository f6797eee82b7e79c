"""The `git_blame` tool, which names the commit behind each line of a file."""

import asyncio
import re
from dataclasses import dataclass, field, replace

from subagents.base.errors import GitError, UsageError
from subagents.base.text import count, shorten
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.git.repository import LITERAL_PATHS
from subagents.inputs.files import require_no_secret_file
from subagents.tools.document import MAX_FILE_BYTES
from subagents.tools.history.reader import HistoryReader
from subagents.tools.reading import excerpt
from subagents.tools.tool import Tool

MOST_LINES = 200
_MOST_COMMITS = 40
_LONGEST_LINE = 200
# `git blame --incremental` starts each group with a commit, an old line, a new line and a length.
_ORIGIN = re.compile(rb"(?m)^([0-9a-f]{40,64}) \d+ (\d+) (\d+)$")


@dataclass(frozen=True, kw_only=True)
class BlameCall:
    path: str = field(metadata={"max_length": 1000})
    start: int = field(default=1, metadata={"ge": 0})
    end: int = field(default=0, metadata={"ge": 0})
    rev: str = field(default="", metadata={"description": "To see the file as it was then."})


async def _blame(context: Context, call: BlameCall) -> str:
    """Run the `git_blame` tool: return each line with its commit, and then those commits."""
    first = max(call.start, 1)
    if 0 < call.end < first:
        raise UsageError("`end` is before `start`. Swap them.")
    history, path = await HistoryReader.for_call(context, "", call.path, call.rev.strip() or None)
    revision = (
        await history.resolve_commit(call.rev) if call.rev.strip() else history.repository.revision
    )
    data = await replace(history.repository, revision=revision).read(path, MAX_FILE_BYTES + 1)
    if data is None:
        raise UsageError(
            f"There is no file {history.name_of(path)}. For one that is gone, give rev."
        )
    require_no_secret_file(history.name_of(path), data)
    limit = min(call.end - first + 1, MOST_LINES) if call.end else MOST_LINES
    # The lines come from `read_file`'s excerpt, which hides a secret even if the range cuts it.
    text = await asyncio.to_thread(excerpt, data, first, limit, context.redact)
    lines = {int(number): line for number, line in re.findall(r"(?m)^(\d+)\t(.*)", text)}
    if not lines:  # The excerpt is then the sentence that says that the file is empty.
        return text
    origins = await _commit_of_each_line(history, path, revision, first, max(lines))
    shown, shas = _annotate(lines, origins)
    line_count = data.count(b"\n") if data.endswith(b"\n") else data.count(b"\n") + 1
    last_shown = first + len(shown) - 1
    lines_left = min(call.end or line_count, line_count) - last_shown
    if lines_left > 0:
        shown.append(f"[{count(lines_left, 'more line')}: go on with start {last_shown + 1}]")
    context.emit(FileTouched(context.span, history.name_of(path), modified=False))
    headings = [commit.heading for commit in await history.describe(shas)]
    return "\n".join([*shown, "", *headings]).rstrip()


async def _commit_of_each_line(
    history: HistoryReader, path: str, revision: str | None, first: int, last: int
) -> dict[int, str]:
    """Return the commit that last changed each line from `first` to `last`, by line number.

    With no `revision`, the working tree's file is blamed, and its uncommitted lines are left out.
    """
    options = ["--incremental", "--no-textconv", "--no-ignore-revs-file", f"-L{first},{last}"]
    if revision:
        options.append(revision)
    try:
        output = await history.repository.git("blame", *options, "--", path, env=LITERAL_PATHS)
    except GitError as error:
        if "no such" in str(error):
            raise UsageError(f"{history.name_of(path)} has never been committed.") from None
        raise
    origins = {}
    for sha, start, length in _ORIGIN.findall(output.stdout):
        if sha.strip(b"0"):  # Git gives an id of zeros for a line that is not committed.
            for number in range(int(start), int(start) + int(length)):
                origins[number] = sha.decode()
    return origins


def _annotate(lines: dict[int, str], origins: dict[int, str]) -> tuple[list[str], list[str]]:
    """Return each line with its number and its commit, and the ids of those commits.

    `lines` and `origins` hold the text and the commit by line number. The result ends before the
    line that would bring one commit more than `_MOST_COMMITS`.
    """
    annotated = []
    shas: list[str] = []
    for number, line in lines.items():
        sha = origins.get(number)
        if sha and sha not in shas:
            if len(shas) == _MOST_COMMITS:
                break
            shas.append(sha)
        origin = sha[:10] if sha else "uncommitted"
        annotated.append(f"{number}\t{origin}\t{shorten(line, _LONGEST_LINE)}")
    return annotated, shas


GIT_BLAME = Tool(
    name="git_blame",
    description="Who last changed each line of a file, and in which commit and pull request.",
    arguments=BlameCall,
    function=_blame,
    effect="reads",
)
