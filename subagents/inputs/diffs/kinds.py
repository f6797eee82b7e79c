"""Recognises the files that a model is told about but does not read."""

import re
from collections.abc import Sequence

from subagents.base.globs import matches

_BY_NAME = {
    "lockfile": re.compile(
        r"(?:^|/)(?:[^/]*\.lock(?:b|file)?|[^/]*[-.]lock\.(?:json|ya?ml|hcl|toml)|go\.(?:work\.)?sum"
        r"|npm-shrinkwrap\.json|Package\.resolved|pylock\.[^/]*toml)$"
    ),
    "minified": re.compile(r"[.-]min\.(?:[cm]?js|css)$|\.(?:[cm]?js|css)\.map$"),
    "generated": re.compile(
        r"(?:^|/)(?:node_modules|vendor|dist|\.venv|\.yarn|__generated__|__snapshots__)/"
        r"|(?:_pb2(?:_grpc)?\.pyi?|\.pb(?:\.gw)?\.(?:go|cc|h)|[._]generated\.\w+|\.snap"
        r"|\.(?:g|freezed)\.dart|\.[Dd]esigner\.cs)$"
    ),
}
_GENERATED_MARK = re.compile(
    r"^\W+(?:@generated\b|(?:(?!\bnot\b|n't\b).)*generated\b.*\bdo not (?:edit|modify))",
    re.IGNORECASE | re.MULTILINE,
)
_MINIFIABLE = (".js", ".mjs", ".cjs", ".css", ".json", ".svg", ".html")
_MINIFIED_LINE = 2000
_OPENING_LINES = 5
# A mark that a file is generated counts only this near a line's start.
_MARK_WIDTH = 200


def kind_by_name(path: str, generated: Sequence[str] = ()) -> str:
    """Return "lockfile", "minified" or "generated" if the path shows it, else "".

    `generated` holds the globs of further generated files.
    """
    if any(matches(pattern, path) for pattern in generated):
        return "generated"
    return next((kind for kind, pattern in _BY_NAME.items() if pattern.search(path)), "")


def kind_by_content(path: str, opening: str) -> str:
    """Return "generated" or "minified" if the diff lines at the top of a file show it, else ""."""
    lines = opening[: _MINIFIED_LINE * _OPENING_LINES].split("\n", _OPENING_LINES)[:_OPENING_LINES]
    if _GENERATED_MARK.search("\n".join(line[:_MARK_WIDTH] for line in lines)):
        return "generated"
    is_minified = path.endswith(_MINIFIABLE) and max(map(len, lines)) > _MINIFIED_LINE
    return "minified" if is_minified else ""


def generated_patterns(gitattributes: str) -> list[str]:
    """Return the globs that a `.gitattributes` file marks with `linguist-generated`."""
    marks = {"linguist-generated", "linguist-generated=true"}
    patterns = []
    for line in gitattributes.splitlines():
        words = line.split()
        if line.startswith("#") or marks.isdisjoint(words[1:]):
            continue
        pattern = words[0]
        # To git, braces are plain characters here, and a pattern for a folder marks no file in it.
        if "{" not in pattern and not pattern.endswith("/"):
            patterns.append(pattern)
    return patterns
