"""A text file together with the way it was saved, which an edit must keep."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass

import webencodings

from subagents.base.errors import GoferError
from subagents.base.text import one_line

MAX_FILE_BYTES = 16_000_000

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
# This matches Python's and Ruby's coding comment, XML's declaration, and CSS's @charset rule.
_DECLARATION = re.compile(
    r"""(?:(?:#.*\n)?#.*?coding[:=] *|<\?xml[^>]*encoding=["']|@charset ")([\w.-]+)"""
)


@dataclass(frozen=True)
class Document:
    """The text of a file, with its line endings unchanged, and what is needed to save it again."""

    text: str = ""
    encoding: str = "utf-8"
    has_byte_order_mark: bool = False

    @classmethod
    def parse(cls, data: bytes, declared: str = "utf-8") -> "Document":
        """Decode a file's bytes. Raise GoferError if the file is too large or is not text.

        `declared` is the encoding that `.gitattributes` names. A byte order mark overrides it.
        Bytes that are not valid in the encoding are kept, and are written back unchanged.
        """
        if len(data) > MAX_FILE_BYTES:
            raise GoferError(f"That file is over {MAX_FILE_BYTES // 10**6} MB. Use grep on it.")
        default = webencodings.Encoding(declared, codecs.lookup(declared))
        try:
            text, encoding = webencodings.decode(data, default, "surrogateescape")
        except UnicodeError:
            raise _not_text(data) from None
        if "\0" in text:
            raise _not_text(data)
        # `decode` returns another encoding than `default` only when it finds a byte order mark.
        return cls(text, encoding.codec_info.name, has_byte_order_mark=encoding is not default)

    def styled(self, text: str) -> str:
        """Return `text` with the line ending that most of this file's lines have."""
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
        """Tell whether a file read as UTF-8 has invalid bytes or names another encoding."""
        if self.has_byte_order_mark or self.encoding != "utf-8":
            return False
        if not self.text.isascii():
            return bool(_UNDECODED_BYTE.search(self.text))
        declaration = _DECLARATION.match(self.text)
        return bool(declaration and not re.fullmatch(r"(?i)utf[-_]?8.*", declaration[1]))

    def encode(self, text: str) -> bytes:
        """Return `text` as bytes, with this file's encoding and byte order mark."""
        if self.has_byte_order_mark:
            text = "\ufeff" + text
        try:
            return text.encode(self.encoding, "surrogateescape")
        except UnicodeError:
            if self.encoding.startswith("utf"):
                raise GoferError("The new text is not valid Unicode.") from None
            raise GoferError(
                f"That file is in {self.encoding}, which lacks a character of the new text, "
                "so nothing was written."
            ) from None


def _not_text(data: bytes) -> GoferError:
    return GoferError(
        f"That is a binary file, of {len(data):,} bytes. If it is text in UTF-32, "
        "or in UTF-16 without a byte order mark, convert it to UTF-8 first."
    )
