"""Telling a test that only lacks a new name from one that shows wrong behaviour."""

import re
from collections.abc import Sequence

from subagents.testing.proof.changed_files import ChangedFile

# Each of these finds a name in a compiler's or an interpreter's complaint.
_COMPLAINTS = (
    # Python
    r"(?:cannot import name|No module named|unexpected keyword argument) '([\w.]+)'",
    r"(?<!'NoneType' object )(?:has no|does not have the) attribute '(\w+)'",
    r"name '(\w+)' is not defined",
    # JavaScript
    r"(\w+)\)? is not (?:a function|a constructor|defined)",
    r"does not provide an export named '(\w+)'|has no exported member '(\w+)'",
    r"(?:Cannot find module|Failed to resolve import|Failed to load url) ['\"]?([^\s'\"]+)",
    # Go, Rust, Java and C
    r"undefined: ([\w.]+)|has no field or method (\w+)|unknown field (\w+)",
    r"(?:cannot find [\w ,]+|unresolved import|no [\w ]+ named|has no field named) `([\w:]+)`",
    r"symbol: +(?:method|class|variable) (\w+)",
    r"undefined reference to `(\w+)|Cannot find source file:\s+(\S+)",
)
_COMPLAINT = re.compile("|".join(_COMPLAINTS))
_EXTENSION = re.compile(r"\.(?:[cm]?[jt]sx?|c|cc|cpp)$")


def missing_name(complaint: str, files: Sequence[ChangedFile]) -> str | None:
    """Return the name whose lack a failure complains of, if the change brings that name."""
    for match in _COMPLAINT.finditer(complaint):
        written = _EXTENSION.sub("", next(filter(None, match.groups())))
        name = re.split(r"[./:]", written)[-1]
        if name and any(_brings(file, name) for file in files if file.changes_code):
            return name
    return None


def _brings(file: ChangedFile, name: str) -> bool:
    """Return whether a name is in a file's new lines, or in the path of a new file."""
    lines = file.new.split("\n")
    texts = [lines[number - 1] for number in file.new_code_lines]
    if not file.old:
        texts.append(file.path)
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", "\n".join(texts)))
