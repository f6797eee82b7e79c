"""Telling whether an edit may take anything away from a project's tests.

It errs on the side of caution. A file of tests may gain tests and imports, and a test may gain
lines at its end. Any other edit of one counts, whatever it means.
"""

import re
from collections import Counter
from collections.abc import Iterator

from subagents.git.raw_diff import ABSENT
from subagents.testing.paths import files_named_in, sets_up_checks, sets_up_tests
from subagents.testing.proof.changed_files import ChangedFile
from subagents.testing.proof.definitions import definitions_in

_CONFLICT_MARKER = re.compile(r"^(?:<{7} .*|={7}|>{7} .*)\r?\n", re.MULTILINE)
_SWITCHES_OFF = re.compile(
    r"\b(?:(?i:skip(?:if|Test|Unless|Now|f)?)|importorskip|xfail|expectedFailure)\b"
    r"|\b(?:xit|xtest|xdescribe|fdescribe|exit)\(|\.(?:only|todo|failing)\b"
    r"|@(?:Disabled|Ignore)|#\[(?:ignore|should_panic)|go:build"
)
_IMPORT = re.compile(r"(?:import|from|use) |.*\brequire\(")
# Outside of tests, such a line does nothing to them: a comment, a bracket, a name in a list of
# imports, or what opens a group of tests or marks one.
_IS_INERT = re.compile(
    r"(?:#(?!!)|//).*|[\s()\[\]{};,]*|[\w\"/.]+,?|class \w+.*:|describe\(.*\{|@Test"
)
_SOURCE = re.compile(r"^from (\S+)|[\"']([^\"']+)[\"']")


def why_it_weakens(file: ChangedFile, test_command: str) -> str | None:
    """Return what an edit does that may weaken the tests, or None if nothing does."""
    path = file.path
    if sets_up_tests(path) or sets_up_checks(path) or path in files_named_in(test_command):
        return "changes how the tests or checks are run"
    if file.is_test and not file.is_read and file.entry.old_mode != ABSENT:
        return "changes a test's file"
    old_text = _CONFLICT_MARKER.sub("", file.old_parts[1])
    new_text = file.new_parts[1]
    if any(map(_SWITCHES_OFF.search, Counter(_lines_of(new_text)) - Counter(_lines_of(old_text)))):
        return "switches a test off"
    if not old_text.strip():
        return None
    old_tests, old_rest = _split(path, old_text)
    new_tests, new_rest = _split(path, new_text)
    for name, versions in old_tests.items():
        now = new_tests.get(name, [])
        if len(now) != len(versions) or not all(map(_only_grows, versions, now)):
            return "removes or rewrites a test"
    if not _keeps_imports(old_rest, new_rest):
        return "changes what the tests import"
    removed = Counter(old_rest) - Counter(new_rest)
    # A file with no tests of its own is data or a helper, which may grow too.
    added = Counter(new_rest) - Counter(old_rest) if old_tests else Counter()
    if not all(_IMPORT.match(line) or _IS_INERT.fullmatch(line) for line in added):
        return "adds code around the tests"
    is_data = not (old_tests or file.is_code)
    if any(is_data or not (_IMPORT.match(line) or _IS_INERT.fullmatch(line)) for line in removed):
        return "removes or rewrites what the tests rely on"
    return None


def _lines_of(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def _split(path: str, text: str) -> tuple[dict[tuple[str, str], list[list[str]]], list[str]]:
    """Return the lines of the tests by their groups and names, and the other lines."""
    lines = text.split("\n")
    tests: dict[tuple[str, str], list[list[str]]] = {}
    inside: set[int] = set()
    for definition in definitions_in(path, text):
        own = "\n".join(lines[definition.lines.start - 1 : definition.lines.stop - 1])
        tests.setdefault((definition.group, definition.name), []).append(_lines_of(own))
        inside.update(definition.lines)
    rest = (line.strip() for number, line in enumerate(lines, start=1) if number not in inside)
    return tests, list(filter(None, rest))


def _only_grows(old: list[str], new: list[str]) -> bool:
    """Return whether a test has just gained lines at its end, or before its closing bracket."""
    if len(old) > 1 and re.fullmatch(r"[\s)};]+", old[-1]):
        old = old[:-1]
    return new[: len(old)] == old


def _keeps_imports(old_lines: list[str], new_lines: list[str]) -> bool:
    """Return whether every name that was imported still comes from where it did, and only there."""
    old = set(_imported_names(old_lines))
    old_names = {name for name, _source in old}
    return old == {
        (name, source) for name, source in _imported_names(new_lines) if name in old_names
    }


def _imported_names(lines: list[str]) -> Iterator[tuple[str, str]]:
    keywords = ("import", "from", "use", "as", "const", "let", "var", "require", "type", "static")
    for line in filter(_IMPORT.match, lines):
        source = _SOURCE.search(line)
        names = re.findall(r"[\w.:]+", _SOURCE.sub("", line))
        yield from ((name, source[0] if source else "") for name in names if name not in keywords)
