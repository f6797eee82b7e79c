"""Telling whether an edit may take anything away from a project's tests.

It errs on the side of caution: any line that leaves a test counts, whatever takes its place.
"""

import re
from collections import Counter

from subagents.git.raw_diff import ABSENT
from subagents.testing.paths import files_named_in, is_test_path, sets_up_tests
from subagents.testing.proof.changed_files import ChangedFile
from subagents.testing.proof.definitions import definitions_in

# Such a line can go without a test checking any less: a conflict marker, an import or a comment.
_CHECKS_NOTHING = re.compile(r"$|<{7} |={7}$|>{7} |(?:import|from|use) |# |// ")
_SWITCHES_OFF = re.compile(
    r"(?i:skip|xfail|expectedFailure)|\b(?:xit|xtest|xdescribe|fit|fdescribe)\(|\.(?:only|todo|failing)\b"
    r"|@(?:Disabled|Ignore)|#\[(?:ignore|should_panic)|__test__|go:build|\bexit\("
)
_LEAVES_EARLY = re.compile(r"(?:.*[:{)] *)?(?:return|continue|break)\b|try\b")


def why_it_weakens(file: ChangedFile, test_command: str) -> str | None:
    """Return what an edit does that may weaken the tests, or None if nothing does."""
    if sets_up_tests(file.path) or file.path in files_named_in(test_command):
        return "changes how the tests are run"
    is_new = file.entry.old_mode == ABSENT
    if is_test_path(file.path) and not (file.is_read or is_new):
        return "changes a test's file"
    old = Counter(line.rstrip() for line in file.old_parts[1].split("\n"))
    new = Counter(line.rstrip() for line in file.new_parts[1].split("\n"))
    if any(not _CHECKS_NOTHING.match(line.lstrip()) for line in old - new):
        return "removes or rewrites a line of a test"
    added = new - old
    if any(map(_SWITCHES_OFF.search, added)):
        return "switches a test off"
    old_names = Counter(each.name for each in definitions_in(file.path, file.old_parts[1]))
    new_names = Counter(each.name for each in file.definitions)
    if any(new_names[name] > times for name, times in old_names.items()):
        return "defines a test again, which may hide the first"
    lines = file.new.split("\n")
    for definition in file.changed_definitions:
        edited = (lines[line - 1] for line in file.added_lines if line in definition.lines)
        if definition.name in old_names and any(
            _LEAVES_EARLY.match(each.lstrip()) for each in edited
        ):
            return "lets a test end early"
    return None
