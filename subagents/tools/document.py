"""A text file, and the way it was saved, which an edit must keep."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass

from subagents.base.errors import GoferError
from subagents.base.text import encoding_of, one_line

MAX_FILE_BYTES = 16_000_000

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
# Python's and Ruby's comment on the first two lines, XML's declaration, and CSS's rule.
_DECLARATION = re.compile(
    r"""(?:(?:#.*\n)?#.*?coding[:=] *|<\?xml[^>]*encoding=["']|@charset ")([\w.-]+)"""
)

# The longer marks first: UTF-32's begins as UTF-16's does.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True)
class Document:
    # With its line endings as they are.
    text: str = ""
    encoding: str = "utf-8"
    mark: bytes = b""

    @classmethod
    def parse(cls, data: bytes, declared: str = "utf-8") -> "Document":
        """`declared` is its encoding by `.gitattributes`, which a byte order mark goes before."""
        if len(data) > MAX_FILE_BYTES:
            raise GoferError(f"That file is over {MAX_FILE_BYTES // 10**6} MB. Use grep on it.")
        mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        encoding = _MARKS.get(mark) or encoding_of(data)
        if encoding == "utf-8-sig":  # Nothing in the bytes shows another encoding.
            encoding = declared
        try:
            text = data[len(mark) :].decode(encoding, "surrogateescape")
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise GoferError(f"That is a binary file, of {len(data):,} bytes.")
        return cls(text, encoding, mark)

    def styled(self, text: str) -> str:
        """`text` with the line ending that most of this file has."""
        uses_crlf = self.text.count("\r\n") * 2 > self.text.count("\n")
        return text.replace("\r\n", "\n").replace("\n", "\r\n") if uses_crlf else text

    def require_same_encoding(self, text: str) -> None:
        """Raise GoferError if saving `text` would put UTF-8 in a file that is not in UTF-8."""
        if text.isascii() or not self._is_in_other_encoding:
            return
        added = Counter(_BEYOND_ASCII.findall(text)) - Counter(_BEYOND_ASCII.findall(self.text))
        if added:
            example = one_line(next(iter(added)))
            raise GoferError(
                f"That file is not in UTF-8, and Gofer cannot write “{example}” in its encoding, "
                "so nothing was written. Use edit_file with ASCII text or an escape sequence, "
                "or convert the file to UTF-8 first."
            )

    @property
    def _is_in_other_encoding(self) -> bool:
        """Whether it has bytes that are no UTF-8, or is all ASCII and names another encoding."""
        if self.mark or self.encoding != "utf-8":
            return False
        if not self.text.isascii():
            return bool(_UNDECODED_BYTE.search(self.text))
        declared = _DECLARATION.match(self.text)
        return bool(declared and not re.fullmatch(r"(?i)utf[-_]?8.*", declared[1]))

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.encoding, "surrogateescape")
        except UnicodeError:
            if self.encoding.startswith("utf"):
                raise GoferError("The new text is not valid Unicode.") from None
            raise GoferError(
                f"That file is in {self.encoding}, which lacks a character of the new text, "
                "so nothing was written."
            ) from None
