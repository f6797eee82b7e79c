"""Finds the code that a change is judged by: the whole functions around it, and their callers."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from posixpath import commonpath

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.syntax import grammar_of, parse
from subagents.base.text import decode_without_zeros, shorten
from subagents.engine import Context
from subagents.errands.code_review.functions import (
    changed_signatures,
    lines_of_changed_functions,
    lines_to_show,
)
from subagents.git.grep import GrepHit, grep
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
_MOST_HITS_A_FILE = 20
_MOST_HITS = 5000
_LONGEST_CALL = 6
# These files have no functions, though git would find some.
_NOT_CODE = re.compile(r"\.(?:md|mdx|rst|txt|json|ya?ml|toml|xml|csv|svg|po|ipynb)$", re.IGNORECASE)
# Each pattern matches the grammars of languages that can call each other.
_LANGUAGE_FAMILIES = (r"c\.|cpp", r"javascript|typescript")


@dataclass
class WidenedFile:
    """A changed file with the rest of its changed functions."""

    file: FileDiff
    # The functions whose callers may have to change too, and those callers' lines.
    names: list[str] = field(default_factory=list)
    callers: list[FileDiff] = field(default_factory=list)


async def add_related_code(
    context: Context, source: DiffSource, files: Sequence[FileDiff]
) -> list[WidenedFile]:
    """Return the first `files` of a diff, each with the code around its changes.

    If git fails, give a notice and return nothing.
    """
    files = files[:_MOST_FILES] if source.changes else []

    async def widen(file: FileDiff) -> WidenedFile:
        has_nothing_to_add = file.change == "new" or _NOT_CODE.search(file.path)
        if (
            has_nothing_to_add
            or is_secret_file(file.old_path)
            or not (source.repository and source.changes)
        ):
            return WidenedFile(file)
        old, new = await source.read_versions(context, file, _MOST_BYTES)
        if old is None or new is None:
            return WidenedFile(file)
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


def _widen(context: Context, file: FileDiff, old: str, new: str, spans: list[range]) -> WidenedFile:
    """Add the rest of each changed function to a file's diff, and note changed signatures.

    `old` and `new` are the file's texts. `spans` are git's guess at the functions' lines, for a
    language that cannot be parsed.
    """
    changed = _changed_line_numbers(file)
    context_numbers = {number for span in spans for number in lines_to_show(span, changed)}
    widened = WidenedFile(file)
    lines = context.redact(new).removesuffix("\n").split("\n")
    new_tree = parse(file.path, new)
    old_tree = parse(file.path, old) if new_tree else None
    if old_tree and new_tree:
        context_numbers = lines_of_changed_functions(new_tree, changed)
        widened.names = changed_signatures(old_tree, new_tree)
    context_numbers -= _shown_line_numbers(file)
    if context_numbers and _can_add_context(file, lines):
        widened.file = replace(file, hunks=_add_context(file.hunks, lines, context_numbers))
    return widened


def _changed_line_numbers(file: FileDiff) -> set[int]:
    """Return the numbers of the added lines, and of the line before each plain removal."""
    added: set[int] = set()
    for stretch in file.stretches():
        if stretch.sign == "+":
            added.update(_line_numbers(stretch))
    # A removed line has the number of the line after it, which may begin the next function.
    removals = {stretch.number for stretch in file.stretches() if stretch.sign == "-"}
    return added | {number - 1 for number in removals - added}


def _shown_line_numbers(file: FileDiff) -> set[int]:
    """Return the numbers of the new file's lines that its diff shows."""
    shown = (stretch for stretch in file.stretches() if stretch.sign != "-")
    return {number for stretch in shown for number in _line_numbers(stretch)}


def _can_add_context(file: FileDiff, lines: list[str]) -> bool:
    """Return whether the diff has all its lines, and `lines` is still the file that it shows."""
    for hunk in file.hunks:
        if sum(stretch.lines for stretch in hunk.stretches) != hunk.length:
            return False
    first = next((stretch for stretch in file.stretches() if stretch.sign != "-"), None)
    # One line is compared as a sample. The slice is empty if the file has since become shorter.
    return first is not None and lines[first.number - 1 : first.number] == [next(first.contents())]


def _add_context(hunks: list[Hunk], lines: list[str], wanted: set[int]) -> list[Hunk]:
    """Return the hunks with the `wanted` lines as context, joined where they now touch."""
    entries = [(stretch, hunk.heading) for hunk in hunks for stretch in hunk.stretches]
    entries += [(stretch, "") for stretch in _context_stretches(lines, wanted)]
    joined: list[Hunk] = []
    next_number = None
    for stretch, heading in sorted(entries, key=lambda entry: entry[0].number):
        if stretch.number != next_number:
            joined.append(Hunk(heading))
        joined[-1].stretches.append(stretch._replace(position=joined[-1].length))
        joined[-1].length += stretch.lines
        next_number = stretch.number + (stretch.lines if stretch.sign != "-" else 0)
    return joined


def _context_stretches(lines: list[str], wanted: set[int]) -> Iterator[Stretch]:
    """Yield the `wanted` lines as context, in one stretch for each run of consecutive numbers."""
    numbers = sorted(number for number in wanted if 0 < number <= len(lines))
    # Within a run of consecutive numbers, a number minus its index stays the same.
    for _, run in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        rows = [number for _, number in run]
        text = "".join(f"\n {shorten(lines[number - 1], _WIDTH)}" for number in rows)
        yield Stretch.from_text(0, rows[0], " ", text)


def _line_numbers(stretch: Stretch) -> range:
    return range(stretch.number, stretch.number + stretch.lines)


async def _add_callers(context: Context, source: DiffSource, widened: list[WidenedFile]) -> None:
    """Find the calls of each function whose signature changed, and add them to its `callers`."""
    functions = [(changed_file, name) for changed_file in widened for name in changed_file.names][
        :_MOST_NAMES
    ]
    if not (functions and source.repository and source.changes):
        return
    repository = replace(source.repository, revision=source.new_revision)
    files = Files.of(context, repository)
    lines_by_path: dict[str, list[str]] = {}
    patterns = {name: rf"\b{name} ?\(" for _, name in functions}
    result = await grep(
        repository,
        list(patterns.values()),
        regex=True,
        per_file=_MOST_HITS_A_FILE,
        limit=_MOST_HITS,
    )
    for changed_file, name in functions:
        call_pattern = re.compile(patterns[name])
        hits = [
            hit
            for hit in result.hits
            if call_pattern.search(hit.text) and _may_call(hit, changed_file.file)
        ]
        # The nearest calls come first, since a common name means something else further away.
        hits.sort(key=lambda hit: -len(commonpath([hit.path, changed_file.file.path])))
        for hit in hits[:_CALLS_A_NAME]:
            if hit.path not in lines_by_path:
                lines_by_path[hit.path] = await _read_redacted_lines(context, files, hit.path)
            lines = lines_by_path[hit.path]
            stretches = list(_context_stretches(lines, _lines_of_call(lines, hit.line)))
            if stretches:
                hunk = Hunk(f"may call {name}, which the change alters or removes", stretches)
                changed_file.callers.append(FileDiff(hit.path, hunks=[hunk]))


async def _read_redacted_lines(context: Context, files: Files, path: str) -> list[str]:
    data = await files.read(path, _MOST_BYTES)
    if not data:
        return []
    text = await asyncio.to_thread(context.redact, decode_without_zeros(data))
    return text.split("\n")


def _may_call(hit: GrepHit, file: FileDiff) -> bool:
    """Return whether a hit is hand-written code that could call `file`, and is not yet shown."""
    if hit.path == file.path and hit.line in _shown_line_numbers(file):
        return False
    callee_grammar = grammar_of(file.path) or ""
    caller_grammar = grammar_of(hit.path) or ""
    are_related = any(
        re.match(family, callee_grammar) and re.match(family, caller_grammar)
        for family in _LANGUAGE_FAMILIES
    )
    return (callee_grammar == caller_grammar or are_related) and not kind_by_name(hit.path)


def _lines_of_call(lines: list[str], first: int) -> set[int]:
    """Return the line numbers of a call that starts on line `first`, up to its closing bracket."""
    for last in range(first, first + _LONGEST_CALL):
        text = "".join(lines[first - 1 : last])
        if text.count("(") <= text.count(")"):
            break
    return set(range(first, last + 1))
