"""The code that a change is judged by: the whole functions around it, and their callers."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from posixpath import commonpath

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.syntax import grammar_of, parse
from subagents.base.text import decode, shorten
from subagents.engine import Context
from subagents.errands.code_review.functions import (
    changed_signatures,
    lines_around,
    within_reason,
)
from subagents.git.grep import Hit, grep
from subagents.inputs.diffs.files import FileDiff, Hunk, Stretch
from subagents.inputs.diffs.from_git import function_spans
from subagents.inputs.diffs.kinds import kind_by_name
from subagents.inputs.diffs.source import DiffSource
from subagents.inputs.files import Files
from subagents.secrets.redaction import is_secret_file

_MOST_FILES = 100
_MOST_BYTES = 500_000
_WIDTH = 200
_MOST_NAMES = 20
_CALLS_A_NAME = 6
_LONGEST_CALL = 6
# These have no functions, though git would find some.
_NOT_CODE = re.compile(r"\.(?:md|mdx|rst|txt|json|ya?ml|toml|xml|csv|svg|po|ipynb)$", re.IGNORECASE)
_CALL_EACH_OTHER = (r"c\.|cpp", r"javascript|typescript")


@dataclass
class Widened:
    """A changed file with the rest of its changed functions."""

    file: FileDiff
    # The functions whose callers may have to change too, and those callers' lines.
    names: list[str] = field(default_factory=list)
    callers: list[FileDiff] = field(default_factory=list)


async def related_code(
    context: Context, source: DiffSource, files: Sequence[FileDiff]
) -> list[Widened]:
    """For as many of the first `files` as it is worth the wait."""
    files = files[:_MOST_FILES] if source.changes else []

    async def widen(file: FileDiff) -> Widened:
        is_plain = file.change == "new" or _NOT_CODE.search(file.path)
        if is_plain or is_secret_file(file.old_path) or not (source.repository and source.changes):
            return Widened(file)
        old, new = await source.versions(context, file, _MOST_BYTES)
        if old is None or new is None:
            return Widened(file)
        spans = []
        if not grammar_of(file.path):
            spans = await function_spans(source.repository, source.changes, file)
        return await asyncio.to_thread(_widen, context, file, old, new, spans)

    try:
        widened = await for_each(files, widen, context.settings.git_concurrency)
        await _add_callers(context, source, widened)
    except GitError as error:
        context.span.notice(f"Only the diff was read, not the code around it: {error}.")
        return []
    return widened


def _widen(context: Context, file: FileDiff, old: str, new: str, spans: list[range]) -> Widened:
    stretches = [stretch for hunk in file.hunks for stretch in hunk.stretches]
    changed = {n for one in stretches if one.sign == "+" for n in _numbers(one)}
    # A removed line has the number of the line after it, which may begin the next function.
    changed |= {
        one.number - 1 for one in stretches if one.sign == "-" and one.number not in changed
    }
    wanted = {number for span in spans for number in within_reason(span, changed)}
    result = Widened(file)
    lines = context.redact(new).removesuffix("\n").split("\n")
    after = parse(file.path, new)
    if after and (before := parse(file.path, old)):
        wanted = lines_around(after, changed)
        result.names = changed_signatures(before, after)
    present = [one for one in stretches if one.sign != "-"]
    wanted -= {number for one in present for number in _numbers(one)}
    # Else lines were dropped for their number, or the file is no longer what the diff shows.
    is_whole = all(sum(one.lines for one in it.stretches) == it.length for it in file.hunks)
    is_same = all(lines[it.number - 1 : it.number] == [next(it.contents())] for it in present[:1])
    if wanted and present and is_whole and is_same:
        result.file = replace(file, hunks=_with_lines(file.hunks, lines, wanted))
    return result


def _with_lines(hunks: list[Hunk], lines: list[str], wanted: set[int]) -> list[Hunk]:
    """The same hunks with those lines as context, joined where they now touch."""
    entries = [(one, hunk.heading) for hunk in hunks for one in hunk.stretches]
    entries += [(one, "") for one in _context(lines, wanted)]
    joined: list[Hunk] = []
    expected = None
    for stretch, heading in sorted(entries, key=lambda entry: entry[0].number):
        if stretch.number != expected:
            joined.append(Hunk(heading))
        joined[-1].stretches.append(stretch._replace(position=joined[-1].length))
        joined[-1].length += stretch.lines
        expected = stretch.number + (stretch.lines if stretch.sign != "-" else 0)
    return joined


def _context(lines: list[str], wanted: set[int]) -> Iterator[Stretch]:
    numbers = sorted(number for number in wanted if 0 < number <= len(lines))
    for _, run in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        rows = [number for _, number in run]
        text = "".join(f"\n {shorten(lines[number - 1], _WIDTH)}" for number in rows)
        yield Stretch.of(0, rows[0], " ", text)


def _numbers(stretch: Stretch) -> range:
    return range(stretch.number, stretch.number + stretch.lines)


async def _add_callers(context: Context, source: DiffSource, widened: list[Widened]) -> None:
    wanted = [(one, name) for one in widened for name in one.names][:_MOST_NAMES]
    if not (wanted and source.repository and source.changes):
        return
    repository = replace(source.repository, revision=source.after)
    files = Files.of(context, repository)
    texts = dict[str, list[str]]()
    calls = {name: rf"\b{name} ?\(" for _, name in wanted}
    found = await grep(repository, list(calls.values()), regex=True, per_file=20, limit=5000)
    for one, name in wanted:
        call = re.compile(calls[name])
        hits = [hit for hit in found.hits if call.search(hit.text) and _may_call(hit, one)]
        # The nearest first, since a common name means something else further away.
        hits.sort(key=lambda hit: -len(commonpath([hit.path, one.file.path])))
        for hit in hits[:_CALLS_A_NAME]:
            if hit.path not in texts:
                data = await files.read(hit.path, _MOST_BYTES) or b""
                text = await asyncio.to_thread(context.redact, decode(data))
                texts[hit.path] = text.split("\n") if data else []
            lines = texts[hit.path]
            stretches = list(_context(lines, _call_at(lines, hit.line)))
            if stretches:
                hunk = Hunk(f"may call {name}, which the change alters or removes", stretches)
                one.callers.append(FileDiff(hit.path, hunks=[hunk]))


def _may_call(hit: Hit, changed: Widened) -> bool:
    """Whether it is in the same language, and not shown already."""
    file = changed.file
    ours, theirs = (grammar_of(path) or "" for path in (file.path, hit.path))
    is_kin = any(re.match(kin, ours) and re.match(kin, theirs) for kin in _CALL_EACH_OTHER)
    shown = (one for hunk in file.hunks for one in hunk.stretches if one.sign != "-")
    if hit.path == file.path and any(hit.line in _numbers(one) for one in shown):
        return False
    return (ours == theirs or is_kin) and not kind_by_name(hit.path)


def _call_at(lines: list[str], first: int) -> set[int]:
    """Its lines, up to the bracket that closes it."""
    for last in range(first, first + _LONGEST_CALL):
        text = "".join(lines[first - 1 : last])
        if text.count("(") <= text.count(")"):
            break
    return set(range(first, last + 1))
