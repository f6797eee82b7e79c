"""Cuts a change into parts, one for each call: risky files first, and related files together."""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from subagents.base.text import one_line
from subagents.errands.code_review.findings import ShownLines
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.listing import file_line
from subagents.inputs.diffs.packing import hunk_lines
from subagents.runner.sizing import count_tokens, parts_of

# This matches the number and sign at a line's start. A removed line has no number.
_DIFF_LINE = re.compile(r"^(?:(\d+) ([ +-])|-)", re.MULTILINE)
# A file's pieces drop one risk rank after every so many, so that one long risky file cannot use up
# the budget before the less risky files are read.
_PIECES_PER_RANK = 3
# A piece is cut this much short of its limit, since its tokens are counted in several parts.
_SPARE_TOKENS = 10

_TEST = re.compile(
    r"(?:^|[/_.-])(?:__)?(?i:tests?|specs?|e2e|fixtures?|mocks?|testdata|examples?)(?:__)?[/_.-]"
    r"|[a-z]Tests?\.\w+$"
)
_PROSE = re.compile(
    r"(?:^|/)(?:docs?|locales?|i18n|translations?)/|\.(?:mdx?|rst|txt|po|csv|svg)$", re.IGNORECASE
)
_DATA = re.compile(r"\.(?:json|ya?ml|toml|xml|ini|cfg|s?css|html)$", re.IGNORECASE)
_SENSITIVE_PATH = re.compile(
    r"auth(?!or(?!i))|login|passw|secur|crypt|permission|token|session|pay(?!load)|billing|refund"
    r"|migrat|\.sql$|\.tf$|workflows/|dockerfile",
    re.IGNORECASE,
)
_SENSITIVE_CODE = re.compile(
    r"\b(?:eval|exec|system|popen|subprocess|pickle|unsafe|memcpy|strcpy|innerHTML|mutex|rmtree)\b"
    r"|DELETE FROM|DROP TABLE|verify ?= ?False"
)
_TEST_AFFIX = re.compile(r"^test_?|_?(?:tests?|spec)$")


@dataclass(frozen=True)
class FilePiece:
    """As much of one file as fits in a part."""

    path: str
    # Its numbered lines, under its name.
    body: str
    # Its line in the list of files. This is empty for a caller's code, which is only context.
    entry: str
    # The changed file that the piece belongs to: `path` itself, or the file that `path` calls.
    owner: str
    # The lowest ranks are read first.
    rank: tuple[int, int] = (0, 0)

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.body) + count_tokens(self.entry) + 2

    @cached_property
    def digest(self) -> str:
        """Return a hash by which a later review recognises the same piece."""
        return hashlib.sha256(ascii((self.entry, self.body)).encode()).hexdigest()[:16]

    @cached_property
    def changed_lines(self) -> int:
        """Return how many lines the piece adds or removes."""
        return sum(sign != " " for _, sign in _DIFF_LINE.findall(self.body))

    def line_numbers(self) -> Iterator[int]:
        """Yield each line's number. A removed line goes by the number of the line after it."""
        previous_number = 0
        for number, _ in _DIFF_LINE.findall(self.body):
            if number:
                previous_number = int(number)
                yield previous_number
            else:
                yield previous_number + 1


@dataclass
class ReviewPart:
    """The pieces that one model call reads."""

    pieces: list[FilePiece] = field(default_factory=list)
    tokens: int = 0

    def add(self, pieces: Sequence[FilePiece]) -> None:
        self.pieces += pieces
        self.tokens += sum(piece.tokens for piece in pieces)

    @property
    def text(self) -> str:
        """Return the part as the model reads it.

        The text says nothing of other parts, so its cached answer survives a push that changes
        only those.
        """
        # Changed files come first. The pieces with no entry are their callers' code.
        pieces = sorted(self.pieces, key=lambda piece: not piece.entry)
        entries = "\n".join(dict.fromkeys(piece.entry for piece in pieces if piece.entry))
        return f"# Files\n{entries}\n\n# Changes\n" + "\n".join(piece.body for piece in pieces)

    @property
    def shown(self) -> ShownLines:
        """Return the line numbers that the model sees, by path."""
        lines = defaultdict[str, set[int]](set)
        for piece in self.pieces:
            lines[piece.path].update(piece.line_numbers())
        return dict(lines)


def cut_into_pieces(file: FileDiff, room: int, callers: Sequence[FileDiff] = ()) -> list[FilePiece]:
    """Cut a file's diff into pieces of at most `room` tokens, each headed by the file's path.

    `callers` are excerpts of code that calls the file's changed functions. Their pieces come last.
    """
    title = f"## {one_line(file.path)}\n"
    list_entry = file_line(file)
    file_risk = risk_rank(file)
    # Every piece repeats the title and the file's line in the list of files. However long those
    # are, the diff's own lines get half of the room.
    overhead_tokens = count_tokens(title + list_entry) + _SPARE_TOKENS
    body_tokens = max(room - overhead_tokens, room // 2)
    pieces = []
    for index, body in enumerate(_split_hunks(file, body_tokens)):
        # Low ranks are read first. A long file's later pieces rank as less risky, so that other
        # files get their turn.
        rank = (file_risk + index // _PIECES_PER_RANK, index)
        pieces.append(FilePiece(file.path, title + body, list_entry, owner=file.path, rank=rank))
    for caller in callers:
        # A caller's code is only context, so it gets no line in the list of files. Making the
        # changed file its owner packs the two together.
        caller_pieces = cut_into_pieces(caller, body_tokens)
        pieces += [replace(piece, entry="", owner=file.path) for piece in caller_pieces]
    return pieces


def _split_hunks(file: FileDiff, room: int) -> list[str]:
    """Return a file's numbered hunks as texts of at most `room` tokens.

    A hunk is cut only if it is too long by itself.
    """
    bodies = [""]
    body_tokens = 0
    for hunk in file.hunks:
        hunk_text = "\n".join(hunk_lines(file, hunk, numbered=True)) + "\n"
        for text in parts_of(hunk_text, room):
            tokens = count_tokens(text)
            body_tokens += tokens
            if body_tokens > room:
                bodies.append("")
                body_tokens = tokens
            bodies[-1] += text
    # The slice drops the newline that ends each text.
    return [body[:-1] for body in bodies if body]


def riskiest_first(pieces: Iterable[FilePiece]) -> list[FilePiece]:
    return sorted(pieces, key=lambda piece: piece.rank)


def choose_pieces(
    plain: Sequence[FilePiece],
    widened: Sequence[list[FilePiece]],
    fits: Callable[[list[FilePiece]], bool],
) -> list[FilePiece]:
    """Return as many of the `plain` pieces as fit, but one at least.

    `widened` has, for each file, its pieces with the code around the change. It is empty unless
    all plain pieces fit, and as many files as fit are then swapped for their wider version.
    `fits` tells whether the budget pays for a list of pieces.
    """

    def selection(steps: int) -> list[FilePiece]:
        """Return the pieces after `steps` steps.

        Each step adds a plain piece. Once all are in, each further step widens one file.
        """
        wide = [piece for pieces in widened[: max(0, steps - len(plain))] for piece in pieces]
        widened_paths = {piece.owner for piece in wide}
        return [piece for piece in plain[:steps] if piece.path not in widened_paths] + wide

    fewest_steps = len(plain) if widened else 1
    most_steps = len(plain) + len(widened)
    if fits(selection(most_steps)):
        return selection(most_steps)
    step_counts = range(fewest_steps + 1, most_steps)
    # More steps never cost less, so a binary search finds how many still fit.
    extra_steps = bisect_right(step_counts, False, key=lambda steps: not fits(selection(steps)))
    return selection(fewest_steps + extra_steps)


def pack_into_parts(
    pieces: Iterable[FilePiece], room: int, earlier: Iterable[Sequence[str]] = ()
) -> list[ReviewPart]:
    """Pack pieces into parts of at most `room` tokens, the riskiest part first.

    `earlier` has the parts of past reviews, each as its pieces' digests. Such a part is made again
    if none of its pieces changed, so that the cache can answer it.
    """
    unpacked = {piece.digest: piece for piece in pieces}
    unchanged_parts = []
    for digests in earlier:
        if all(digest in unpacked for digest in digests):
            part = ReviewPart()
            part.add([unpacked[digest] for digest in digests])
            if part.tokens <= room:
                unchanged_parts.append(part)
                unpacked = {key: piece for key, piece in unpacked.items() if key not in digests}
    parts: list[ReviewPart] = []
    for group in _related_groups(unpacked.values(), room):
        tokens = sum(piece.tokens for piece in group)
        # The latest parts are tried first, since they hold the group's neighbours.
        target = next((part for part in parts[::-1] if part.tokens + tokens <= room), None)
        if not target:
            target = ReviewPart()
            parts.append(target)
        target.add(group)
    return sorted(
        unchanged_parts + parts, key=lambda part: min(piece.rank for piece in part.pieces)
    )


def _related_groups(pieces: Iterable[FilePiece], room: int) -> Iterator[list[FilePiece]]:
    """Yield groups that each fit in a part: a file with its callers, its test and its header.

    The groups come in the order of their paths.
    """
    by_subject: defaultdict[str, list[FilePiece]] = defaultdict(list)
    # Changed files come before their callers' code, which has no entry, and the riskiest first.
    for piece in sorted(pieces, key=lambda piece: (not piece.entry, piece.rank, piece.owner)):
        by_subject[subject_of(piece.owner)].append(piece)
    for related in sorted(by_subject.values(), key=lambda related: related[0].owner):
        # Each changed file is followed by its own callers, before the next file begins.
        owners = list(dict.fromkeys(piece.owner for piece in related))
        owner_order = {owner: index for index, owner in enumerate(owners)}
        group = ReviewPart()
        for piece in sorted(related, key=lambda piece: owner_order[piece.owner]):
            if group.pieces and group.tokens + piece.tokens > room:
                yield group.pieces
                group = ReviewPart()
            group.add([piece])
        yield group.pieces


def risk_rank(file: FileDiff) -> int:
    """Return how early a file is read, from 0 to 4. 0 is code near money, access or data.

    Then come other code, settings, tests, and last prose and deleted files.
    """
    if file.change == "deleted" or _PROSE.search(file.path):
        return 4
    if _TEST.search(file.path):
        return 3
    changed_texts = (stretch.text for stretch in file.stretches() if stretch.sign != " ")
    if _SENSITIVE_PATH.search(file.path) or any(map(_SENSITIVE_CODE.search, changed_texts)):
        return 0
    return 2 if _DATA.search(file.path) else 1


def subject_of(path: str) -> str:
    """Return the name that a file shares with its test and its header.

    It is `pay` for `pay.c`, `pay.h` and `tests/test_pay.py`.
    """
    folder, _, name = path.lower().rpartition("/")
    stem = _TEST_AFFIX.sub("", name.partition(".")[0])
    # Such a name says nothing about the file, so its folder's name stands in.
    if stem in ("", "index", "__init__", "mod", "main", "lib"):
        return folder.rpartition("/")[2] or name
    return stem
