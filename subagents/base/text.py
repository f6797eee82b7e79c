"""Turning bytes and numbers from anywhere into text that is safe to show."""

import re
from array import array
from collections.abc import Iterable, Iterator

# Controls, and the marks that reorder text so that it reads as something else.
_INVISIBLE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(f"[{_INVISIBLE}]")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_SEQUENCE_START = re.compile(r"(?=\x1b[][(])")
_NEWLINE = re.compile("\n")
# One call into C keeps the GIL until it returns, and so holds the event loop from any thread.
PIECE = 64 * 1024


def decode_blocks(blocks: Iterable[bytes]) -> Iterator[str]:
    """Decode a file block by block: as UTF-8, or as UTF-16 if its byte order mark says so."""
    import webencodings

    pieces, _encoding = webencodings.iter_decode(blocks, "utf-8", errors="replace")
    return pieces


def decode(data: bytes) -> str:
    """Return the text of a file, without its byte order mark and with CRLF turned into LF."""
    blocks = (data[start : start + PIECE] for start in range(0, len(data), PIECE))
    return with_newlines("".join(decode_blocks(blocks)))


def pieces_of(text: str, boundary: re.Pattern[str] = _NEWLINE) -> Iterator[str]:
    """`text` in short pieces. Each ends with a `boundary`, unless there is none near the cut."""
    start = 0
    while start < len(text):
        found = boundary.search(text, start + PIECE, start + 2 * PIECE)
        end = found.end() if found else start + PIECE * 3 // 2
        yield text[start:end]
        start = end


class Lines:
    """The lines of a text, each made when it is asked for: millions are slow to split and free."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = array("I", [0])
        self._starts.extend(found.end() for found in _NEWLINE.finditer(text))
        self._starts.append(len(text) + 1)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: int) -> str:
        return self._text[self._starts[number] : self._starts[number + 1] - 1]

    def __iter__(self) -> Iterator[str]:
        return (self[number] for number in range(len(self)))


def with_newlines(text: str, line_end: str = "\r\n") -> str:
    if line_end[0] not in text:
        return text
    return "".join(piece.replace(line_end, "\n") for piece in pieces_of(text))


def readable(name: bytes | str) -> str:
    r"""A file or branch name, with bytes that are not UTF-8 spelt out as `\xe9`."""
    raw = name if isinstance(name, bytes) else name.encode("utf-8", "surrogateescape")
    return raw.decode("utf-8", "backslashreplace")


def strip_colours(text: str) -> str:
    if "\x1b" not in text:
        return text
    return "".join(_ESCAPE_SEQUENCE.sub("", piece) for piece in pieces_of(text, _SEQUENCE_START))


def plain_spaces(text: str) -> str:
    """Browsers and chat apps turn the spaces of what is copied into no-break ones."""
    return text.replace("\xa0", " ").replace("\u202f", " ").replace("\u2007", " ")


def printable(text: str) -> str:
    """Text that cannot steer a terminal. Newlines and tabs stay."""
    return "".join(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], it) for it in pieces_of(text))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(names: Iterable[str], limit: int) -> str:
    """For a sentence: on one line, and in at most `limit` characters."""
    return shorten(one_line(", ".join(names)), limit)


def both_ends(text: str, limit: int) -> str:
    """Its start and more of its end, in whole lines: half a secret would not be recognised."""
    if len(text) <= limit:
        return text
    start = text[: limit // 3]
    end = text[len(text) - 2 * limit // 3 :]
    start = start.rpartition("\n")[0] or start
    end = end.partition("\n")[2] or end
    return f"{start}\n[…]\n{end}"


def count(number: int, noun: str, plural: str | None = None) -> str:
    """`1 file`, `2 files`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(part: int, total: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{100 * part // max(total, 1)}%"


def estimate_tokens(text: str) -> int:
    """A cautious token count: three ASCII characters are one, and so is each further byte."""
    extra_bytes = len(text.encode("utf-8", "replace")) - len(text)
    return len(text) // 3 + extra_bytes + 1
