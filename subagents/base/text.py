"""Functions that turn bytes and numbers from anywhere into text that is safe to show."""

import re
from array import array
from collections.abc import Iterable, Iterator

# These are control characters, and marks that reorder text so that it reads as something else.
_INVISIBLE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(f"[{_INVISIBLE}]")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_SEQUENCE_START = re.compile(r"(?=\x1b[][(])")
_NEWLINE = re.compile("\n")
# Long texts are handled in pieces of this size. One call into C keeps the GIL until it returns,
# which would stall the event loop from any thread.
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


def decode_without_zeros(data: bytes) -> str:
    """Decode a file that is to be searched for secrets, and that nobody has checked for being text.

    UTF-16 without a byte order mark has a zero between its letters, which would hide a secret.
    """
    return decode(data).replace("\0", "")


def split_into_pieces(text: str, boundary: re.Pattern[str] = _NEWLINE) -> Iterator[str]:
    """Yield `text` in short pieces, each ending at a `boundary` if there is one near the cut."""
    start = 0
    while start < len(text):
        match = boundary.search(text, start + PIECE, start + 2 * PIECE)
        end = match.end() if match else start + PIECE * 3 // 2
        yield text[start:end]
        start = end


class Lines:
    """The lines of a text, each sliced out on demand: millions are slow to split and free."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = array("I", [0])
        self._starts.extend(match.end() for match in _NEWLINE.finditer(text))
        # A line ends just before the next one starts, so the last line needs a start after it.
        self._starts.append(len(text) + 1)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: int) -> str:
        return self._text[self._starts[number] : self._starts[number + 1] - 1]

    def __iter__(self) -> Iterator[str]:
        return (self[number] for number in range(len(self)))


def with_newlines(text: str, line_end: str = "\r\n") -> str:
    """Return `text` with each `line_end` replaced by a plain newline."""
    if line_end[0] not in text:
        return text
    return "".join(piece.replace(line_end, "\n") for piece in split_into_pieces(text))


def readable(name: bytes | str) -> str:
    r"""Return a file or branch name with any bytes that are not UTF-8 spelt out, as in `\xe9`."""
    raw = name if isinstance(name, bytes) else name.encode("utf-8", "surrogateescape")
    return raw.decode("utf-8", "backslashreplace")


def strip_colours(text: str) -> str:
    """Remove terminal escape sequences, such as colours and hyperlinks, from `text`."""
    if "\x1b" not in text:
        return text
    return "".join(
        _ESCAPE_SEQUENCE.sub("", piece) for piece in split_into_pieces(text, _SEQUENCE_START)
    )


def plain_spaces(text: str) -> str:
    """Replace no-break spaces, which browsers and chat apps put in copied text, by plain ones."""
    return text.replace("\xa0", " ").replace("\u202f", " ").replace("\u2007", " ")


def printable(text: str) -> str:
    """Escape the characters that could control a terminal. Newlines and tabs stay."""
    return "".join(_UNSAFE.sub(_escape, piece) for piece in split_into_pieces(text))


def _escape(match: re.Match[str]) -> str:
    return ascii(match[0]).strip("'")


def one_line(text: str) -> str:
    """Return `text` on one line, with newlines and control characters escaped."""
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def shorten(text: str, limit: int) -> str:
    """Cut `text` to at most `limit` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(names: Iterable[str], limit: int) -> str:
    """Join `names` with commas, on one line and in at most `limit` characters."""
    return shorten(one_line(", ".join(names)), limit)


def both_ends(text: str, limit: int) -> str:
    """Shorten `text` to about `limit` characters by leaving out its middle.

    The end gets twice the room of the start. The cuts fall between lines, because half a secret
    would not be recognised by redaction.
    """
    if len(text) <= limit:
        return text
    start = text[: limit // 3]
    end = text[len(text) - 2 * limit // 3 :]
    start = start.rpartition("\n")[0] or start
    end = end.partition("\n")[2] or end
    return f"{start}\n[…]\n{end}"


def fenced(text: str, language: str = "") -> str:
    """Return `text` as a Markdown code block, whose fence no backticks in `text` can close."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, as in `1 file` or `2 files`."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def percent(part: int, total: int) -> str:
    """Format `part` of `total` as a percentage, rounded down so that 100% means all."""
    return f"{100 * part // max(total, 1)}%"


def estimate_tokens(text: str) -> int:
    """Return a cautious token count: one per three characters, and one per extra UTF-8 byte."""
    extra_bytes = len(text.encode("utf-8", "replace")) - len(text)
    return len(text) // 3 + extra_bytes + 1
