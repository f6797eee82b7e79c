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
from subagents.testing.paths import is_in_test_folder, is_prose_path, is_test_path, sets_up_tests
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
    r"^(?:docs?|changelog\.d|changes)/.*\.(?:txt|html|css|png|jpe?g|gif|svg|ico|pdf)$"
    r"|(?:^|/)(?:LICEN[CS]E|COPYING|NOTICE|AUTHORS)(?:\.txt)?$"
)
# Gofer finds the tests in these languages, so it need not go by a file's name alone.
_HAS_KNOWN_TESTS = re.compile(r"\.(?:py|[cm]?[jt]sx?)$")
_API_DESCRIPTION = re.compile(r"(?:^|/)specs?/[^/]*\.(?:ya?ml|json|proto|graphql)$")
# Such a comment tells a tool or a compiler what to do.
_DIRECTIVE = re.compile(rb"#!|//go:|// ?\+build|/// ?<reference|#.*coding[:=]")
_HAS_NO_CODE = re.compile(r"\s*(?:#|//|/\*|\*\s|\*/|[\s()\[\]{};,]*$)")


@dataclass(frozen=True)
class Replacement:
    """Some lines of a file, and those that have taken their place. Either may be none."""

    old: range
    new: range


@dataclass(frozen=True)
class ChangedFile:
    """One file of a change. A text is empty where the file does not exist, or was not read."""

    entry: RawEntry
    old: str = ""
    new: str = ""
    hunks: Sequence[Replacement] = ()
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
    def is_code(self) -> bool:
        """Whether it is in a programming language that Gofer can parse."""
        return grammar_of(self.path) is not None

    @cached_property
    def is_test(self) -> bool:
        """Whether the whole file belongs to the tests. Its name alone may mislead."""
        path = self.path
        if not is_test_path(path) or _API_DESCRIPTION.search(path):
            return False
        if is_in_test_folder(path) or path.rpartition("/")[2] == "conftest.py":
            return True
        if self.is_read and _HAS_KNOWN_TESTS.search(path):
            return bool(definitions_in(path, self.new) or definitions_in(path, self.old))
        return self.is_code

    @property
    def is_documentation(self) -> bool:
        is_with_the_docs = _WITH_THE_DOCS.search(self.path) and not sets_up_tests(self.path)
        return not self.is_test and bool(is_prose_path(self.path) or is_with_the_docs)

    @cached_property
    def changes_code(self) -> bool:
        """Whether more has changed than tests, documentation and comments."""
        if self.is_test or self.is_documentation:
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
        return self.is_test or self.old_parts[1].strip() != self.new_parts[1].strip()

    @property
    def added_lines(self) -> list[int]:
        return [line for hunk in self.hunks for line in hunk.new]

    @cached_property
    def new_code_lines(self) -> tuple[int, ...]:
        """The added lines that could be run, which leaves out tests, comments and brackets."""
        lines = self.new_parts[0].split("\n")
        added = (line for line in self.added_lines if line <= len(lines))
        return tuple(line for line in added if has_code(lines[line - 1]))

    @cached_property
    def definitions(self) -> list[TestDefinition]:
        return definitions_in(self.path, self.new_parts[1])

    @property
    def changed_definitions(self) -> list[TestDefinition]:
        """The tests that have gained a line, or lost one between two that stay."""

        def is_changed(lines: range, hunk: Replacement) -> bool:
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
        return ("", text) if self.is_test else split_off_inline_tests(self.path, text)


def has_code(line: str) -> bool:
    """Return whether a line has more than a comment or brackets."""
    return not _HAS_NO_CODE.match(line)


def _tokens_of(root: Node) -> Iterator[tuple[int, str, bytes | None]]:
    """Yield the nodes of a syntax tree with their depths, without comments and docstrings."""
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        kinds = [child.type for child in node.children]
        is_docstring = node.type == "expression_statement" and kinds == ["string"]
        is_comment = "comment" in node.type and not _DIRECTIVE.match(node.text or b"")
        if is_comment or (is_docstring and root.type == "module"):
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
    readable.sort(key=lambda entry: (not is_test_path(entry.path), not grammar_of(entry.path)))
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
            hunks = [Replacement(_all_lines(old_text), _all_lines(new_text))]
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


async def hunks_between(git: PrivateGit, old_blob: str, new_blob: str) -> list[Replacement]:
    """Return the places where two versions of a file differ."""

    def lines(start: bytes, length: bytes) -> range:
        # For no lines, git gives the number of the line before them.
        first = int(start) + (length == b"0")
        return range(first, first + int(length or 1))

    diff = await git.git("diff", "--no-ext-diff", "--no-textconv", "-U0", old_blob, new_blob)
    return [
        Replacement(lines(*numbers[:2]), lines(*numbers[2:]))
        for numbers in _HUNK.findall(diff.stdout)
    ]
