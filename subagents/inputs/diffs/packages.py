"""Which packages a lockfile's diff adds, removes or moves. Most formats fit a few patterns."""

import re
from collections import defaultdict
from collections.abc import Iterator

_NAME = r"(?P<name>@?\w[\w./:-]{0,200}?)"
_VERSION = r"(?P<version>v?\d[\w.+!-]{0,80})"
# The first that matches a line decides. A name without its version waits for one.
_LINES = [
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
    def __init__(self) -> None:
        # For the old side and the new: each package's versions, and the name that waits.
        self._versions = {sign: defaultdict[str, set[str]](set) for sign in "-+"}
        self._waiting = dict.fromkeys("-+", "")
        self._lines = 0

    def read(self, run: str) -> None:
        """`run` is diff lines, each with its newline in front."""
        self._lines += run.count("\n")
        for line in run.split("\n")[1:] if self._lines <= _MOST_LINES else ():
            text = line[1:_LONGEST_LINE].strip()
            found = next(filter(None, (pattern.match(text) for pattern in _LINES)), None)
            if found:
                for sign in "-+" if line[0] == " " else line[0].strip("\\"):
                    self._note(sign, found.groupdict())

    def lines(self) -> Iterator[str]:
        """`left-pad 1.2.0 -> 1.3.0`, and after those the packages that came or went."""
        old = self._versions["-"]
        new = self._versions["+"]
        names = sorted({*old, *new}, key=lambda name: (not (old[name] and new[name]), name))
        for name in names:
            was, now = (", ".join(sorted(a[name] - b[name])) for a, b in ((old, new), (new, old)))
            if was and now:
                yield f"{name} {was} -> {now}"
            elif was or now:
                yield f"{name} {was} removed" if was else f"{name} {now} added"

    def _note(self, sign: str, found: dict[str, str | None]) -> None:
        name = found.get("name") or self._waiting[sign]
        if name and (version := found.get("version")):
            self._versions[sign][name].add(version)
            name = ""
        self._waiting[sign] = name
