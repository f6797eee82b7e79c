"""The places that an error names, matched to files here even if it came from another machine."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from subagents.base.text import plain_spaces
from subagents.git.repository import Repository

_PYTHON = re.compile(r'File \\?"([^"\n]{1,500}?)\\?", line (\d{1,7})')
_JVM = re.compile(
    r"\bat (?:[\w.@-]*/){0,2}((?:[\w$]+\.)*)[\w$]+\.[\w$<>-]+\((\w+\.\w+):(\d{1,7})\)"
)
# `file:line` as JavaScript, Go, Rust and compilers write it, or `file(line,` as tsc and MSVC do.
_PLACE = re.compile(
    r"(?<![\w./\\@+~-])([\w./\\@+~-]{1,500}\.[A-Za-z]\w{0,9})(?:\?[\w=&.]{1,80})?"
    r"(?::(?:line |\[)?(\d{1,7})|\((\d{1,7})[,)]| on line (\d{1,7}))"
)
_LIBRARY = re.compile(
    r"(?<![^/])(?:(?:site|dist)-packages|node_modules|lib/python[\d.]*|Python\d+/Lib|pkg/mod|\.cargo"
    r"|rustc|usr/(?:local/go|lib/go[\d.-]*|include)|gems)/|^javax?/"
)


@dataclass(frozen=True)
class Frame:
    path: str
    line: int


@dataclass(frozen=True)
class Located:
    repository: Repository
    path: str
    line: int


def frames_in(text: str) -> list[Frame]:
    """Every place named in `text`, those nearest to the failure first."""
    text = plain_spaces(text)
    # Python alone prints the innermost frame last.
    found = [(path, line) for path, line in reversed(_PYTHON.findall(text))]
    found += [(pkg.replace(".", "/") + file, line) for pkg, file, line in _JVM.findall(text)]
    found += [(path, "".join(line)) for path, *line in _PLACE.findall(_JVM.sub("", text))]
    frames = (Frame(re.sub(r"\\+", "/", path), int(line)) for path, line in found)
    return list(dict.fromkeys(frames))


def locate(
    frames: Sequence[Frame], listings: Sequence[tuple[Repository, list[str]]]
) -> list[Located]:
    """The file whose path ends most like each frame's. A tie is not guessed at."""
    names = {frame.path.rpartition("/")[2] for frame in frames}
    by_name: dict[str, list[tuple[Repository, str]]] = defaultdict(list)
    for repository, paths in listings:
        for path in paths:
            name = path.rpartition("/")[2]
            if name in names:
                by_name[name].append((repository, path))

    choices = [(frame, _closest(frame, by_name[frame.path.rpartition("/")[2]])) for frame in frames]
    # A trace comes from one program, so its other frames tell which repository is meant.
    votes = Counter(files[0][0].name for _, files in choices if len(files) == 1)
    located = []
    for frame, files in choices:
        most = max((votes[repository.name] for repository, _ in files), default=0)
        likely = [file for file in files if votes[file[0].name] == most]
        if len(likely) == 1:
            located.append(Located(*likely[0], frame.line))
    return list(dict.fromkeys(located))


def _closest(frame: Frame, files: list[tuple[Repository, str]]) -> list[tuple[Repository, str]]:
    theirs = frame.path.split("/")

    def likeness(file: tuple[Repository, str]) -> tuple[int, bool, bool]:
        ours = f"{file[0].name}/{file[1]}".split("/")
        pairs = list(zip(reversed(theirs), reversed(ours), strict=False))
        shared = next((n for n, (one, other) in enumerate(pairs) if one != other), len(pairs))
        return shared, shared > file[1].count("/"), file[0].name.rpartition("/")[2] in theirs

    folders = list(_LIBRARY.finditer(frame.path))
    if folders:
        # An installed copy of the team's own package matches by its whole path; a namesake never.
        inside = "/" + frame.path[folders[-1].end() :]
        files = [file for file in files if inside.count("/") > 1 and f"/{file[1]}".endswith(inside)]
    best = max(map(likeness, files), default=None)
    return [file for file in files if likeness(file) == best]
