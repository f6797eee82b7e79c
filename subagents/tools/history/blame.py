"""`git_blame`: the commit behind each line."""

import asyncio
import re
from dataclasses import dataclass, field, replace

from subagents.base.errors import GitError, UsageError
from subagents.base.text import count, shorten
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.git.repository import LITERAL_PATHS
from subagents.tools.document import MAX_FILE_BYTES
from subagents.tools.history.past import Past
from subagents.tools.reading import Read, excerpt
from subagents.tools.tool import Tool

MOST_LINES = 200
_MOST_COMMITS = 40
_LONGEST_LINE = 200
_ORIGIN = re.compile(rb"(?m)^([0-9a-f]{40,64}) \d+ (\d+) (\d+)$")


@dataclass(frozen=True, kw_only=True)
class BlameCall:
    path: str = field(metadata={"max_length": 1000})
    start: int = field(default=1, metadata={"ge": 0})
    end: int = field(default=0, metadata={"ge": 0})
    rev: str = field(default="", metadata={"description": "To see the file as it was then."})


async def _blame(context: Context, call: BlameCall) -> str:
    first = max(call.start, 1)
    if 0 < call.end < first:
        raise UsageError("`end` is before `start`.")
    past, path = await Past.at(context, "", call.path, call.rev.strip() or None)
    revision = await past.commit(call.rev) if call.rev.strip() else past.repository.revision
    data = await replace(past.repository, revision=revision).read(path, MAX_FILE_BYTES + 1)
    if data is None:
        raise UsageError(f"There is no file {past.name_of(path)}. For one that is gone, give rev.")
    # As `read_file` has them, so a secret is hidden even where the range cuts through it.
    wanted = Read(path, first, min(call.end - first + 1 if call.end else MOST_LINES, MOST_LINES))
    text = await asyncio.to_thread(excerpt, data, wanted, context.redact)
    lines = {int(n): line for n, line in re.findall(r"(?m)^(\d+)\t(.*)", text)}
    if not lines:
        return text
    try:
        output = await past.repository.git(
            *("blame", "--incremental", "--no-textconv", "--no-ignore-revs-file"),
            *(f"-L{first},{max(lines)}", *filter(None, [revision]), "--", path),
            env=LITERAL_PATHS,
        )
    except GitError as error:
        if "no such" in str(error):
            raise UsageError(f"{past.name_of(path)} has never been committed.") from None
        raise
    origins = {
        number: sha.decode()
        for sha, start, length in _ORIGIN.findall(output.stdout)
        for number in range(int(start), int(start) + int(length))
        if sha.strip(b"0")
    }
    shown: list[str] = []
    shas: dict[str, None] = {}
    for number, line in lines.items():
        sha = origins.get(number)
        if sha:
            if sha not in shas and len(shas) == _MOST_COMMITS:
                break
            shas[sha] = None
        origin = sha[:10] if sha else "uncommitted"
        shown.append(f"{number}\t{origin}\t{shorten(line, _LONGEST_LINE)}")
    total = data.count(b"\n") + (not data.endswith(b"\n"))
    last = first + len(shown) - 1
    left = min(call.end or total, total) - last
    if left > 0:
        shown.append(f"[{count(left, 'more line')}: go on with start {last + 1}]")
    context.emit(FileTouched(context.span, past.name_of(path), modified=False))
    commits = (one.heading for one in await past.describe(list(shas)))
    return "\n".join([*shown, "", *commits]).rstrip()


GIT_BLAME = Tool(
    name="git_blame",
    description="Who last changed each line of a file, and in which commit and pull request.",
    arguments=BlameCall,
    function=_blame,
    effect="reads",
)
