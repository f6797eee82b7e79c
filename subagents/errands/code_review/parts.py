"""Cutting a change into parts: the riskiest files first, and related files together."""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from subagents.base.text import one_line
from subagents.errands.code_review.findings import Shown
from subagents.errands.code_review.risk import risk_rank, subject_of
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.listing import file_line
from subagents.inputs.diffs.packing import hunk_lines
from subagents.runner.sizing import count_tokens, parts_of

_ROW = re.compile(r"^(?:(\d+) ([ +-])|-)", re.MULTILINE)
# After this many pieces, a file waits for the next less risky ones, so that it starves none.
_PIECES_A_TURN = 3


@dataclass(frozen=True)
class Piece:
    """As much of one file as fits in a part."""

    path: str
    # Its numbered lines, under its name.
    body: str
    # Its line in the list of files; empty for one that is only there to judge by.
    entry: str
    # The changed file that it is there for.
    owner: str
    rank: tuple[int, int] = (0, 0)

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.body) + count_tokens(self.entry) + 2

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(ascii((self.entry, self.body)).encode()).hexdigest()[:16]

    @cached_property
    def changed(self) -> int:
        return sum(sign != " " for _, sign in _ROW.findall(self.body))

    def numbers(self) -> Iterator[int]:
        """A removed line goes by the number of the line after it."""
        last = 0
        for number, _ in _ROW.findall(self.body):
            last = int(number or last)
            yield last + (not number)


@dataclass
class Part:
    pieces: list[Piece] = field(default_factory=list)
    tokens: int = 0

    def add(self, pieces: Sequence[Piece]) -> None:
        self.pieces += pieces
        self.tokens += sum(piece.tokens for piece in pieces)

    @property
    def text(self) -> str:
        """It tells nothing of the other parts, so that a push to them leaves this one cached."""
        pieces = sorted(self.pieces, key=lambda piece: not piece.entry)
        entries = "\n".join(dict.fromkeys(piece.entry for piece in pieces if piece.entry))
        return f"# Files\n{entries}\n\n# Changes\n" + "\n".join(piece.body for piece in pieces)

    @property
    def shown(self) -> Shown:
        lines = defaultdict[str, set[int]](set)
        for piece in self.pieces:
            lines[piece.path].update(piece.numbers())
        return dict(lines)


def pieces_in(file: FileDiff, room: int, callers: Sequence[FileDiff] = ()) -> list[Piece]:
    """Cut between hunks, and inside one only if it is too long by itself."""
    title, entry, risk = f"## {one_line(file.path)}\n", file_line(file), risk_rank(file)
    room = max(room - count_tokens(title + entry) - 10, room // 2)
    bodies = [""]
    used = 0
    for hunk in file.hunks:
        for text in parts_of("\n".join(hunk_lines(file, hunk, numbered=True)) + "\n", room):
            used = used + (tokens := count_tokens(text))
            if used > room:
                bodies = [*bodies, ""]
                used = tokens
            bodies[-1] += text
    pieces = [
        Piece(file.path, title + body[:-1], entry, file.path, (risk + n // _PIECES_A_TURN, n))
        for n, body in enumerate(filter(None, bodies))
    ]
    calls = (piece for caller in callers for piece in pieces_in(caller, room))
    return pieces + [replace(piece, entry="", owner=file.path) for piece in calls]


def riskiest_first(pieces: Iterable[Piece]) -> list[Piece]:
    return sorted(pieces, key=lambda piece: piece.rank)


def choose(
    plain: Sequence[Piece], widened: Sequence[list[Piece]], fits: Callable[[list[Piece]], bool]
) -> list[Piece]:
    """As many changed lines as fit, but one piece at least. If all do, the code around them."""

    def first(count: int) -> list[Piece]:
        wide = [piece for pieces in widened[: max(0, count - len(plain))] for piece in pieces]
        paths = {piece.owner for piece in wide}
        return [piece for piece in plain[:count] if piece.path not in paths] + wide

    least = len(plain) if widened else 1
    most = len(plain) + len(widened)
    if fits(first(most)):
        return first(most)
    counts = range(least + 1, most)
    return first(least + bisect_right(counts, False, key=lambda count: not fits(first(count))))


def into_parts(
    pieces: Iterable[Piece], room: int, earlier: Iterable[Sequence[str]] = ()
) -> list[Part]:
    """An `earlier` part, given by its pieces' digests, is made again if none of them changed."""
    left = {piece.digest: piece for piece in pieces}
    same = []
    for digests in earlier:
        if all(digest in left for digest in digests):
            part = Part()
            part.add([left[digest] for digest in digests])
            if part.tokens <= room:
                same.append(part)
                left = {key: piece for key, piece in left.items() if key not in digests}
    parts: list[Part] = []
    for group in _related(left.values(), room):
        tokens = sum(piece.tokens for piece in group)
        # The last part holds its neighbours.
        home = next((it for it in parts[::-1] if it.tokens + tokens <= room), None)
        if not home:
            home = Part()
            parts.append(home)
        home.add(group)
    return sorted(same + parts, key=lambda part: min(piece.rank for piece in part.pieces))


def _related(pieces: Iterable[Piece], room: int) -> Iterator[list[Piece]]:
    """Groups that fit in a part: a file with its callers, its test and its header. By folder."""
    by_subject: defaultdict[str, list[Piece]] = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: (not piece.entry, piece.rank, piece.owner)):
        by_subject[subject_of(piece.owner)].append(piece)
    for related in sorted(by_subject.values(), key=lambda related: related[0].owner):
        places = {piece.owner: place for place, piece in reversed(list(enumerate(related)))}
        group = Part()
        for piece in sorted(related, key=lambda piece: places[piece.owner]):
            if group.pieces and group.tokens + piece.tokens > room:
                yield group.pieces
                group = Part()
            group.add([piece])
        yield group.pieces
