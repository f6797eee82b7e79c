"""Counting the pieces that a tokenizer cuts code into, without a loop or a regex in Python."""

import string

# One bit for each class of character, and the most of that class that one piece holds.
_LOWER, _UPPER, _DIGIT, _SIGN = b"\1", b"\2", b"\4", b"\10"
_CLASSES = {
    _LOWER: (string.ascii_lowercase, 7),
    _UPPER: (string.ascii_uppercase, 3),
    _DIGIT: (string.digits, 3),
    _SIGN: (string.punctuation, 2),
}
_CLASS_OF = b"".join(
    next((bit for bit, (members, _) in _CLASSES.items() if chr(code) in members), b"\0")
    for code in range(256)
)
_UTF8_CONTINUATIONS = bytes(range(0x80, 0xC0))


def count_pieces(text: str) -> int:
    """Short runs of one class, and every other character but the space. `Word` is one piece."""
    classes = text.encode("utf-8", "replace").translate(_CLASS_OF, _UTF8_CONTINUATIONS)
    # Laid over itself one character on, the text keeps a class only where a run goes on.
    bits = int.from_bytes(classes)
    going_on = (bits & bits >> 8).to_bytes(len(classes))
    runs = going_on.count(0) - text.count(" ")
    overflows = sum(going_on.count(bit * most) for bit, (_, most) in _CLASSES.items())
    capitalised = classes.count(_UPPER + _LOWER) - classes.count(_UPPER * 2 + _LOWER)
    return runs + overflows - capitalised
