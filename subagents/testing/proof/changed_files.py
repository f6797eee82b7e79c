"""The files of a change: which are tests, which are code, and which lines of them are new."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from subagents.base.concurrency import for_each
from subagents.base.syntax import grammar_of, parse
from subagents.checkouts.private_git import PrivateGit
from subagents.git.queries import object_sizes, read_objects
from subagents.git.raw_diff import ABSENT, REGULAR, RawEntry
from subagents.secrets.redaction import is_secret_file
from subagents.testing.paths import is_prose_path, is_test_path
from subagents.testing.proof.definitions import (
    TestDefinition,
    definitions_in,
    split_off_inline_tests,
)

# Of further and of larger files, only the paths are known.
_MOST_FILES_READ = 300
_LARGEST_FILE = 1_000_000
_DIFFS_AT_ONCE = 4
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_WITH_THE_DOCS = re.compile(
    r"^(?:docs?|changelog\.d|changes)/|(?:^|/)(?:LICEN[CS]E|COPYING|NOTICE|AUTHORS)[^/]*$"
)
_HAS_NO_CODE = re.compile(r"\s*(?:#|//|/\*|\*\s|\*/|[\s()\[\]{};,]*$)")


@dataclass(frozen=True)
class Hunk:
    """Some lines of a file, and those that have taken their place. Either may be none."""

    old: range
    new: range


@dataclass(frozen=True)
class ChangedFile:
    """One file of a change. A text is empty where the file does not exist, or was not read."""

    entry: RawEntry
    old: str = ""
    new: str = ""
    hunks: Sequence[Hunk] = ()
    is_read: bool = False

    @property
    def path(self) -> str:
        return self.entry.path

    @property
    def is_deleted(self) -> bool:
        return self.entry.mode == ABSENT

    @cached_property
    def old_parts(self) -> tuple[str, str]:
        """The file's code and its tests, before the change."""
        return self._parts_of(self.old)

    @cached_property
    def new_parts(self) -> tuple[str, str]:
        return self._parts_of(self.new)

    @property
    def is_documentation(self) -> bool:
        is_with_the_docs = bool(_WITH_THE_DOCS.search(self.path)) and not grammar_of(self.path)
        return not is_test_path(self.path) and (is_prose_path(self.path) or is_with_the_docs)

    @cached_property
    def changes_code(self) -> bool:
        """Whether more has changed than tests, documentation and comments."""
        if is_test_path(self.path) or self.is_documentation:
            return False
        if not self.is_read or self.entry.old_mode != self.entry.mode:
            return True
        old = parse(self.path, self.old_parts[0])
        new = parse(self.path, self.new_parts[0])
        if old is None or new is None or new.has_error:
            return True
        return list(_tokens_of(old)) != list(_tokens_of(new))

    @property
    def changes_tests(self) -> bool:
        if self.is_deleted:
            return False
        return is_test_path(self.path) or self.old_parts[1].strip() != self.new_parts[1].strip()

    @property
    def added_lines(self) -> list[int]:
        return [line for hunk in self.hunks for line in hunk.new]

    @cached_property
    def new_code_lines(self) -> tuple[int, ...]:
        """The added lines that could be run, which leaves out tests, comments and brackets."""
        lines = self.new_parts[0].split("\n")
        added = (line for line in self.added_lines if line <= len(lines))
        return tuple(line for line in added if not _HAS_NO_CODE.match(lines[line - 1]))

    @cached_property
    def definitions(self) -> list[TestDefinition]:
        return definitions_in(self.path, self.new_parts[1])

    @property
    def changed_definitions(self) -> list[TestDefinition]:
        """The tests that have gained a line, or lost one between two that stay."""

        def is_changed(lines: range, hunk: Hunk) -> bool:
            if hunk.new:
                return hunk.new.start < lines.stop and lines.start < hunk.new.stop
            return hunk.new.start in lines[1:]

        return [
            definition
            for definition in self.definitions
            if any(is_changed(definition.lines, hunk) for hunk in self.hunks)
        ]

    @property
    def removes_a_test(self) -> bool:
        old_names = {each.name for each in definitions_in(self.path, self.old_parts[1])}
        return not old_names <= {definition.name for definition in self.definitions}

    def _parts_of(self, text: str) -> tuple[str, str]:
        return ("", text) if is_test_path(self.path) else split_off_inline_tests(self.path, text)


def _tokens_of(root: Node) -> Iterator[tuple[int, str, bytes | None]]:
    """Yield the nodes of a syntax tree with their depths, without comments and docstrings."""
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        kinds = [child.type for child in node.children]
        is_docstring = node.type == "expression_statement" and kinds == ["string"]
        if "comment" in node.type or (is_docstring and root.type == "module"):
            continue
        # Some grammars give only the escapes in a string as its children.
        is_leaf = not kinds or "string" in node.type
        yield depth, node.type, node.text if is_leaf and depth else None
        waiting += [(child, depth + 1) for child in node.children]


async def read_changed_files(
    git: PrivateGit, old: str, new: str, is_hidden: Callable[[str], bool]
) -> list[ChangedFile]:
    """Return the files that differ between two trees. Secret and hidden ones are not read."""
    entries = await git.raw_changes(old, new)
    readable = [
        entry
        for entry in entries
        if {entry.old_mode, entry.mode} <= {*REGULAR, ABSENT}
        and not (is_hidden(entry.path) or is_secret_file(entry.path))
    ]
    readable.sort(key=lambda entry: not is_test_path(entry.path))
    del readable[_MOST_FILES_READ:]
    sizes = await object_sizes(git.git, {blob for entry in readable for blob in _blobs_of(entry)})
    small = {blob for blob, size in sizes.items() if size <= _LARGEST_FILE}

    async def read(entry: RawEntry) -> ChangedFile:
        if entry not in readable or not small.issuperset(_blobs_of(entry)):
            return ChangedFile(entry)
        contents = await read_objects(git.git, _blobs_of(entry))
        old_text = contents.get(entry.old_id, b"").decode(errors="replace")
        new_text = contents.get(entry.id, b"").decode(errors="replace")
        if ABSENT in (entry.old_mode, entry.mode):
            hunks = [Hunk(_all_lines(old_text), _all_lines(new_text))]
        else:
            hunks = await hunks_between(git, entry.old_id, entry.id)
        file = ChangedFile(entry, old_text, new_text, hunks, is_read=True)
        await asyncio.to_thread(lambda: (file.changes_code, file.definitions))  # Parsing is slow.
        return file

    return await for_each(entries, read, _DIFFS_AT_ONCE)


def _blobs_of(entry: RawEntry) -> list[str]:
    sides = ((entry.old_mode, entry.old_id), (entry.mode, entry.id))
    return [blob for mode, blob in sides if mode != ABSENT]


def _all_lines(text: str) -> range:
    return range(1, len(text.splitlines()) + 1)


async def hunks_between(git: PrivateGit, old_blob: str, new_blob: str) -> list[Hunk]:
    """Return the places where two versions of a file differ."""

    def lines(start: bytes, length: bytes) -> range:
        # For no lines, git gives the number of the line before them.
        first = int(start) + (length == b"0")
        return range(first, first + int(length or 1))

    diff = await git.git("diff", "--no-ext-diff", "--no-textconv", "-U0", old_blob, new_blob)
    return [
        Hunk(lines(*numbers[:2]), lines(*numbers[2:])) for numbers in _HUNK.findall(diff.stdout)
    ]
