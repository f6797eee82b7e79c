"""The `git_show` and `git_diff` tools, which show one commit, or what lies between two."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial

from subagents.base.errors import UsageError
from subagents.base.paths import is_under
from subagents.base.text import printable, shorten
from subagents.engine import Context
from subagents.git.changes import named_changes, uncommitted_changes
from subagents.git.repository import Changes, Repository
from subagents.inputs.diffs.collector import DiffCollector
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.from_git import harmless_in_diff, read_changes
from subagents.inputs.diffs.packing import pack
from subagents.inputs.diffs.parser import DiffParser
from subagents.inputs.diffs.source import changes_in, history_with_changes
from subagents.tools.history.reader import HistoryReader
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


class _PathCollector(DiffCollector):
    """A collector that keeps only the changes at or below one path.

    The path is not given to git, because git would then hide that a file came from a guarded one.
    """

    def __init__(self, history: HistoryReader, path: str, harmless: Collection[str] = ()) -> None:
        is_barred = partial(history.is_barred, harmless=harmless)
        super().__init__(
            MOST_TOKENS, history.context.redact, is_barred=is_barred, harmless=harmless
        )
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
    """Run the `git_show` tool: return a commit's heading, message and diff."""
    history, path = await HistoryReader.for_call(context, call.repo, call.path, call.rev)
    sha = await history.resolve_commit(call.rev)
    (commit,) = await history.describe([sha])
    body = shorten(printable(context.redact(commit.body)), _LONGEST_MESSAGE)
    changes = await named_changes(history.repository, sha)
    patch = await _patch(history, history.repository, changes, path)
    return "\n\n".join(filter(None, [commit.heading, body, patch]))


async def _diff(context: Context, call: DiffCall) -> str:
    """Run the `git_diff` tool: return a label for the changes that it names, and their diff."""
    base, head = _base_and_head(call)
    revision = f"{base}..{head}" if head else None
    history, path = await HistoryReader.for_call(context, call.repo, call.path, revision)
    repository = history.repository
    if base:
        changes = await _changes_since_base(history, base, head)
    elif head in ("HEAD", "@"):
        changes = await named_changes(repository, await history.resolve_commit(head))
    elif head or repository.revision:
        # A branch or a pull request is read from the forge, not from this conversation's checkout.
        repository = await history_with_changes(context, history.source, head)
        changes = await changes_in(context, repository, head or None)
    else:
        # These are the staged changes, and `otherwise` has all that are uncommitted.
        staged = await uncommitted_changes(repository)
        changes = staged.otherwise or staged
    return f"{changes.label}\n\n{await _patch(history, repository, changes, path)}"


def _base_and_head(call: DiffCall) -> tuple[str, str]:
    """Return a call's two ends. A model may give both in one argument, as `a..b` or `a...b`."""
    base = call.base.strip()
    head = call.head.strip()
    if base and head:
        return base, head
    given_end = base or head
    if ".." not in given_end:
        return base, head
    base, _, head = given_end.replace("...", "..").partition("..")
    return base or "HEAD", head or "HEAD"


async def _changes_since_base(history: HistoryReader, base: str, head: str) -> Changes:
    """Return what `head` changed since it left `base`.

    An empty `head` means the working tree, or HEAD in a repository that is read at a revision.
    """
    repository = history.repository
    start = await history.resolve_commit(base)
    end = await history.resolve_commit(head)
    between = await named_changes(repository, f"{start}..{end}")
    if not head and not repository.revision:
        return Changes(
            "working", f"the working tree since it left {base}", between.base, None, None
        )
    head = head or "HEAD"
    is_head_behind_base = between.base == end and end != start
    if is_head_behind_base:
        raise UsageError(f"{base} already has all of {head}. Swap base and head.")
    return Changes("range", f"{head} since it left {base}", between.base, end, None)


async def _patch(
    history: HistoryReader, repository: Repository, changes: Changes, path: str
) -> str:
    """Return the diff of `changes` at or below `path`, redacted and cut to fit the model."""
    diff = _PathCollector(history, path)
    changes = await read_changes(DiffParser(diff), repository, changes, on_output=lambda: None)
    harmless = await harmless_in_diff(repository, changes, diff)
    if harmless:
        diff = _PathCollector(history, path, harmless)
        await read_changes(
            DiffParser(diff), repository, replace(changes, otherwise=None), on_output=lambda: None
        )
    if not diff.files:
        return "No changes." if path == "." else f"No changes in {history.name_of(path)}."
    window = history.context.window()
    # A local model's window may be small, and the diff gets at most a quarter of it.
    most_tokens = min(MOST_TOKENS, window // 4) if window else MOST_TOKENS
    packed = await asyncio.to_thread(pack, diff, most_tokens, numbered=True)
    if packed.unread:
        return f"{packed.text}\n[Not shown: {packed.unread}. Narrow it with path]"
    return packed.text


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
