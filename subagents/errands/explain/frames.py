"""Finds the places that an error names among the files here, and reads the code around them.

The error may come from another machine, where the paths are different.
"""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from subagents.base.errors import UsageError
from subagents.base.text import plain_spaces
from subagents.engine import Context
from subagents.git.repository import MAX_FILE_BYTES, Repository
from subagents.inputs.files import Files
from subagents.inputs.lines import quote
from subagents.inputs.sources import read_each_repository, read_material
from subagents.secrets.redaction import is_secret_file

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

MAX_PASSAGES = 6
# More places are tried than shown, since some are secret, unreadable or in an earlier passage.
_MOST_PLACES_TRIED = MAX_PASSAGES * 4
_LINES_BEFORE = 10
_LINES_AFTER = 5
_WIDTH = 200


@dataclass(frozen=True)
class Frame:
    """A path and a line as an error names them."""

    path: str
    line: int


@dataclass(frozen=True)
class LocatedFrame:
    """The file and line here that a frame stands for."""

    repository: Repository
    path: str
    line: int


@dataclass(frozen=True)
class _RepositoryFile:
    repository: Repository
    path: str


def frames_in(text: str) -> list[Frame]:
    """Return every place that `text` names, those nearest to the failure first."""
    text = plain_spaces(text)
    # Python alone prints the innermost frame last.
    places = [(path, line) for path, line in reversed(_PYTHON.findall(text))]
    places += [
        (package.replace(".", "/") + file, line) for package, file, line in _JVM.findall(text)
    ]
    # `_PLACE` has a group for each way to write the line's number, and only one of them matches.
    places += [(path, "".join(line)) for path, *line in _PLACE.findall(_JVM.sub("", text))]
    frames = (Frame(re.sub(r"\\+", "/", path), int(line)) for path, line in places)
    return list(dict.fromkeys(frames))


def locate(
    frames: Sequence[Frame], listings: Sequence[tuple[Repository, list[str]]]
) -> list[LocatedFrame]:
    """Return for each frame the file whose path ends most like it.

    A frame that several files fit equally is left out. `listings` has each repository with the
    paths of its files.
    """
    names = {frame.path.rpartition("/")[2] for frame in frames}
    by_name: dict[str, list[_RepositoryFile]] = defaultdict(list)
    for repository, paths in listings:
        for path in paths:
            name = path.rpartition("/")[2]
            if name in names:
                by_name[name].append(_RepositoryFile(repository, path))

    choices = [(frame, _closest(frame, by_name[frame.path.rpartition("/")[2]])) for frame in frames]
    # A trace comes from one program, so its other frames tell which repository is meant.
    votes = Counter(files[0].repository.name for _, files in choices if len(files) == 1)
    located = []
    for frame, files in choices:
        most_votes = max((votes[file.repository.name] for file in files), default=0)
        likely = [file for file in files if votes[file.repository.name] == most_votes]
        if len(likely) == 1:
            located.append(LocatedFrame(likely[0].repository, likely[0].path, frame.line))
    return list(dict.fromkeys(located))


def _closest(frame: Frame, files: list[_RepositoryFile]) -> list[_RepositoryFile]:
    """Return those of the files whose paths are most like the frame's."""
    library_folders = list(_LIBRARY.finditer(frame.path))
    if library_folders:
        # The frame is in an installed package, which may be a copy of the team's own. A file counts
        # only if it has the whole path below the library's folder, and a bare name is too little.
        package_path = "/" + frame.path[library_folders[-1].end() :]
        if package_path.count("/") <= 1:
            return []
        files = [file for file in files if f"/{file.path}".endswith(package_path)]
    best = max((_likeness(frame, file) for file in files), default=None)
    return [file for file in files if _likeness(frame, file) == best]


def _likeness(frame: Frame, file: _RepositoryFile) -> tuple[int, bool, bool]:
    """Return a sort key that is higher the more a file's path is like the frame's."""
    frame_segments = frame.path.split("/")
    file_segments = f"{file.repository.name}/{file.path}".split("/")
    shared_at_end = 0
    for in_frame, in_file in zip(reversed(frame_segments), reversed(file_segments), strict=False):
        if in_frame != in_file:
            break
        shared_at_end += 1
    has_whole_path = shared_at_end > file.path.count("/")
    names_repository = file.repository.name.rpartition("/")[2] in frame_segments
    return shared_at_end, has_whole_path, names_repository


@dataclass(frozen=True)
class Passage:
    """The code around one line that an error names."""

    path: str
    line: int
    # The lines shown, and their redacted text under a heading.
    lines: range = field(metadata={"json": False})
    text: str = field(metadata={"json": False})


async def passages_for(
    context: Context, error: str, repositories: Sequence[Repository]
) -> list[Passage]:
    """Return the code at the frames that are in `repositories`, nearest to the failure first."""
    frames = await asyncio.to_thread(frames_in, error)
    if not frames:
        return []
    listings = await read_each_repository(
        context, repositories, lambda repository: repository.files()
    )
    passages: list[Passage] = []
    places = await asyncio.to_thread(locate, frames, listings)
    for place in places[:_MOST_PLACES_TRIED]:
        files = Files.of(context, place.repository)
        path = files.name_of(place.path)
        if is_secret_file(path) and not await files.is_harmless(place.path):
            continue
        is_shown = any(passage.path == path and place.line in passage.lines for passage in passages)
        if len(passages) < MAX_PASSAGES and not is_shown:
            with suppress(UsageError):  # The file is binary.
                passage = await _read_passage(context, place, path)
                if passage:
                    passages.append(passage)
    return passages


async def _read_passage(context: Context, place: LocatedFrame, path: str) -> Passage | None:
    """Return the numbered lines around `place`, under the name `path`, if they can be read."""
    file = await read_material(Files.of(context, place.repository), place.path, MAX_FILE_BYTES)
    if file is None:
        return None
    lines = file.text.removesuffix("\n").split("\n")
    if not 0 < place.line <= len(lines):
        context.span.notice(
            f"The error names line {place.line} of {path}, but the file has no such line. "
            "The error probably comes from another version of the code."
        )
        return None
    first = max(1, place.line - _LINES_BEFORE)
    last = min(len(lines), place.line + _LINES_AFTER)
    shown = range(first, last + 1)
    rows = [f"Code of {path}:"]
    for number in shown:
        mark = ">" if number == place.line else " "
        rows.append(f"{mark}{number} {quote(lines[number - 1], context.redact, _WIDTH)}")
    return Passage(path, place.line, shown, "\n".join(rows))
