"""Finds the packages that a lockfile's diff adds, removes or updates, in most formats."""

import re
from collections import defaultdict
from collections.abc import Iterator

_NAME = r"(?P<name>@?\w[\w./:-]{0,200}?)"
_VERSION = r"(?P<version>v?\d[\w.+!-]{0,80})"
# The first pattern that matches a line decides. A name without a version gets the next one.
_LINE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf'"?(?:version|resolved)"?\s*[:= ]\s*["\']?=*{_VERSION}(?:["\',(]|$)',
        rf'(?:"?(?:name|identity)"?\s*[:=]|provider)\s*"?{_NAME}"?(?:,| \{{)?$',
        rf'"(?:.*node_modules/)?(?!state"){_NAME}"\s*: \{{$',
        # go.sum, Gemfile.lock, Gradle, Mix, Bun and pnpm.
        rf"{_NAME} {_VERSION}(?:/go\.mod)? h1:",
        rf"{_NAME} \({_VERSION}\):?$",
        rf"{_NAME}:{_VERSION}=",
        rf'"{_NAME}": \{{:hex, :\w+, "{_VERSION}"',
        rf"(?:\"[^\"]+\": \[)?[\"']?/?{_NAME}@{_VERSION}(?:\(.*\))?(?:'?:(?: \{{\}})?$|\", )",
        # Yarn's ranges, and a plain key in YAML.
        rf"[\"']?{_NAME}(?:@.*|')?:$",
    )
]
_MOST_LINES = 100_000
_LONGEST_LINE = 500


class PackageChanges:
    """The versions of the packages in a lockfile's diff, before and after."""

    def __init__(self) -> None:
        # Both are keyed by sign: "-" is the old side, and "+" the new.
        self._versions = {sign: defaultdict[str, set[str]](set) for sign in "-+"}
        self._pending_name = dict.fromkeys("-+", "")
        self._lines_read = 0

    def read(self, run: str) -> None:
        """Note the packages in `run`, which is diff lines, each with its newline in front."""
        self._lines_read += run.count("\n")
        if self._lines_read > _MOST_LINES:
            return
        for line in run.split("\n")[1:]:
            text = line[1:_LONGEST_LINE].strip()
            match = next(filter(None, (pattern.match(text) for pattern in _LINE_PATTERNS)), None)
            if match is None or line[0] == "\\":
                continue
            # A line of context belongs to both the old side and the new.
            signs = "-+" if line[0] == " " else line[0]
            groups = match.groupdict()
            for sign in signs:
                self._note(sign, groups.get("name"), groups.get("version"))

    def lines(self) -> Iterator[str]:
        """Yield updates such as `left-pad 1.2.0 -> 1.3.0`, then the packages that came or went."""
        old = self._versions["-"]
        new = self._versions["+"]
        names = sorted({*old, *new}, key=lambda name: (not (old[name] and new[name]), name))
        for name in names:
            removed = ", ".join(sorted(old[name] - new[name]))
            added = ", ".join(sorted(new[name] - old[name]))
            if removed and added:
                yield f"{name} {removed} -> {added}"
            elif removed:
                yield f"{name} {removed} removed"
            elif added:
                yield f"{name} {added} added"

    def _note(self, sign: str, name: str | None, version: str | None) -> None:
        """Record a package's version on one side, or keep its name until a version follows."""
        name = name or self._pending_name[sign]
        if name and version:
            self._versions[sign][name].add(version)
            name = ""
        self._pending_name[sign] = name
