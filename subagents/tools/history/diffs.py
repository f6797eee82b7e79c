"""`git_show` and `git_diff`: what a commit changed, and what lies between two."""

import asyncio
from dataclasses import dataclass, field

from subagents.base.errors import UsageError
from subagents.base.paths import is_under
from subagents.base.text import printable, shorten
from subagents.engine import Context
from subagents.git.changes import named_changes, uncommitted_changes
from subagents.git.repository import Changes, Repository
from subagents.inputs.diffs.collector import Collector
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.from_git import read_changes
from subagents.inputs.diffs.packing import pack
from subagents.inputs.diffs.parser import Parser
from subagents.inputs.diffs.source import changes_in, history_with_changes
from subagents.tools.history.past import Past
from subagents.tools.in_repository import InRepository
from subagents.tools.tool import Tool

MOST_TOKENS = 8000
_LONGEST_MESSAGE = 4000
_SHORT = {"max_length": 1000}


@dataclass(frozen=True, kw_only=True)
class ShowCall(InRepository):
    rev: str = field(default="HEAD", metadata=_SHORT)
    path: str = field(default="", metadata=_SHORT)


@dataclass(frozen=True, kw_only=True)
class DiffCall(InRepository):
    base: str = field(default="", metadata=_SHORT)
    head: str = field(default="", metadata=_SHORT)
    path: str = field(default="", metadata=_SHORT)


class _Below(Collector):
    """Keeps one path. Given to git, a path would hide that a file came from a guarded one."""

    def __init__(self, past: Past, path: str) -> None:
        super().__init__(MOST_TOKENS, past.context.redact, is_barred=past.is_barred)
        self._path = path
        self._is_wanted = True

    def start_file(self, file: FileDiff) -> None:
        self.end_file()
        self._is_wanted = is_under(file.path, self._path) or is_under(file.old_path, self._path)
        if self._is_wanted:
            super().start_file(file)

    def start_hunk(self, old_start: int, new_start: int, heading: str) -> None:
        if self._is_wanted:
            super().start_hunk(old_start, new_start, heading)

    def add_lines(self, run: str) -> None:
        if self._is_wanted:
            super().add_lines(run)


async def _show(context: Context, call: ShowCall) -> str:
    past, path = await Past.at(context, call.repo, call.path, call.rev)
    sha = await past.commit(call.rev)
    (commit,) = await past.describe([sha])
    body = shorten(printable(context.redact(commit.body)), _LONGEST_MESSAGE)
    patch = await _patch(past, past.repository, await named_changes(past.repository, sha), path)
    return "\n\n".join(filter(None, [commit.heading, body, patch]))


async def _diff(context: Context, call: DiffCall) -> str:
    base = call.base.strip()
    head = call.head.strip()
    if ".." in (spec := base + head) and not (base and head):
        base, _, head = spec.replace("...", "..").partition("..")
        base = base or "HEAD"
        head = head or "HEAD"
    named = f"{base}..{head}" if head else None
    past, path = await Past.at(context, call.repo, call.path, named)
    repository = past.repository
    if base:
        start = await past.commit(base)
        end = await past.commit(head)
        between = await named_changes(repository, f"{start}..{end}")
        has_files = not (head or repository.revision)
        label = f"{head or ('the working tree' if has_files else 'HEAD')} since it left {base}"
        if has_files:
            changes = Changes("working", label, between.base, None, None)
        elif between.base == end != start:
            raise UsageError(f"{base} already has all of {head or 'HEAD'}. Swap base and head.")
        else:
            changes = Changes("range", label, between.base, end, None)
    elif head in ("HEAD", "@"):
        changes = await named_changes(repository, await past.commit(head))
    elif head or repository.revision:
        # A branch or a pull request is the forge's, not this conversation's.
        repository = await history_with_changes(context, past.source, head)
        changes = await changes_in(context, repository, head or None)
    else:
        staged = await uncommitted_changes(repository)
        changes = staged.otherwise or staged
    return f"{changes.label}\n\n{await _patch(past, repository, changes, path)}"


async def _patch(past: Past, repository: Repository, changes: Changes, path: str) -> str:
    diff = _Below(past, path)
    await read_changes(Parser(diff), repository, changes, lambda: None)
    if not diff.files:
        return "No changes." if path == "." else f"No changes in {past.name_of(path)}."
    room = min(MOST_TOKENS, (past.context.window() or 4 * MOST_TOKENS) // 4)
    packed = await asyncio.to_thread(pack, diff, room, numbered=True)
    rest = f"\n[Not shown: {packed.unread}. Narrow it with path]" if packed.unread else ""
    return packed.text + rest


GIT_SHOW = Tool(
    name="git_show",
    description="Read one commit: its whole message, its pull request and its diff.",
    arguments=ShowCall,
    function=_show,
    effect="reads",
)
GIT_DIFF = Tool(
    name="git_diff",
    description="What head changed since it left base. With neither, what is uncommitted; with "
    "head alone, that branch or pull request (#12).",
    arguments=DiffCall,
    function=_diff,
    effect="reads",
)
