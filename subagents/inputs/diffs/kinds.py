"""The files that a model is told about but does not read."""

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


def kind_by_name(path: str, generated: Sequence[str] = ()) -> str:
    if any(matches(pattern, path) for pattern in generated):
        return "generated"
    return next((kind for kind, pattern in _BY_NAME.items() if pattern.search(path)), "")


def kind_by_content(path: str, opening: str) -> str:
    """Judged by the diff lines at the very top of the file."""
    lines = opening[: _MINIFIED_LINE * 5].split("\n", 5)[:5]
    if _GENERATED_MARK.search("\n".join(line[:200] for line in lines)):
        return "generated"
    is_minified = path.endswith(_MINIFIABLE) and max(map(len, lines)) > _MINIFIED_LINE
    return "minified" if is_minified else ""


def generated_patterns(gitattributes: str) -> list[str]:
    """The paths that a repository marks with `linguist-generated`."""
    rows = (line.split() for line in gitattributes.splitlines() if not line.startswith("#"))
    marks = {"linguist-generated", "linguist-generated=true"}
    patterns = (row[0] for row in rows if marks.intersection(row[1:]))
    # To git, braces are plain characters here, and a pattern for a folder marks no file in it.
    return [one for one in patterns if "{" not in one and not one.endswith("/")]
