"""What someone hands to an errand: pasted text, a file, a log or a screenshot."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from subagents.base.errors import UsageError
from subagents.base.text import decode, one_line, shorten, strip_colours, with_newlines
from subagents.engine import Context
from subagents.runner.prompt import Image
from subagents.secrets.files import redact_file

MAX_BYTES = 64_000_000
# Anthropic takes 5 MB once it is in base64.
MAX_IMAGE_BYTES = 3_750_000
MAX_IMAGE_SIDE = 8000
MAX_IMAGES = 3
_LONGEST_NAME = 200
# Whether a file is text is judged by this much of its start.
_SAMPLE_BYTES = 8192

_IMAGE_TYPES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"(?s)RIFF....WEBP": "image/webp",
}
_NOT_TEXT = re.compile(r"[\x00-\x06\x0e-\x1a\ufffd]")
# A local server says nothing of what its model can do, so the name has to tell.
_READS_IMAGES = re.compile(
    r"claude|gpt-(?:4o|4\.\d|4-turbo|[5-9])|^o[134](?!-mini)|o4-mini|gemini|gemma-?[3-9]"
    r"|vision|llava|pixtral|llama-?4|vlm?\b|minicpm-v",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Material:
    """Text and images that someone gave, with the name that a reply calls them by."""

    # For example "build.log", "standard input" or "the pasted text".
    name: str
    # The text has LF line ends, no colour codes, and no value of a file like `.env`.
    text: str = ""
    images: tuple[Image, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not self.images and (not self.text or self.text.isspace())


def from_text(name: str, text: str, *, is_harmless: bool = False) -> Material:
    """Return text as material, cleaned of colours and, for a secret file, of its values.

    `is_harmless` says that the text is a tracked file that is known to hold no secret.
    """
    # A lone carriage return ends a line only in a text that has no line feed at all.
    line_end = "\r\n" if "\n" in text else "\r"
    clean = strip_colours(with_newlines(text.removeprefix("\ufeff"), line_end))
    if not is_harmless:
        clean = redact_file(name, clean)
    return Material(shorten(one_line(name), _LONGEST_NAME), clean)


def from_bytes(name: str, data: bytes) -> Material:
    """Return a file as text or as an image.

    Raises UsageError for any other file. This is slow on a large file.
    """
    check_size(name, len(data))
    for signature, media_type in _IMAGE_TYPES.items():
        if re.match(signature, data):
            _check_image(name, data)
            return Material(
                shorten(one_line(name), _LONGEST_NAME), images=(Image(data, media_type),)
            )
    start = decode(data[:_SAMPLE_BYTES])
    control_characters = len(_NOT_TEXT.findall(start))
    # Text may have up to a fifth of control characters, and up to a fiftieth of zeros.
    is_binary = (
        start.startswith("%PDF-")
        or control_characters * 5 > len(start)
        or start.count("\0") * 50 > len(start)
    )
    if is_binary:
        raise UsageError(
            f"{name} is a binary file. Give text (UTF-8, or UTF-16 with a byte order mark), "
            "or a PNG, JPEG, GIF or WebP screenshot."
        )
    return from_text(name, decode(data))


def _check_image(name: str, data: bytes) -> None:
    """Raise UsageError if an image has more bytes or pixels than a model takes."""
    import imagesize  # type: ignore[import-untyped]

    check_size(name, len(data), MAX_IMAGE_BYTES)
    width, height = imagesize.get(BytesIO(data))
    if max(width, height) > MAX_IMAGE_SIDE:
        raise UsageError(
            f"{name} is {width:,} by {height:,} pixels, and a model takes {MAX_IMAGE_SIDE:,} a "
            "side. Crop it to the part that matters."
        )


def check_size(name: str, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise UsageError(f"{name} is over {limit / 1e6:g} MB. Give the part that matters.")


def combine(pieces: Sequence[Material]) -> Material:
    """Return several pieces as one, each under its name. Empty pieces are dropped."""
    pieces = [piece for piece in pieces if not piece.is_empty] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    return Material(
        shorten(", ".join(piece.name for piece in pieces), 300),
        "\n\n".join(f"[{piece.name}]\n{piece.text}" for piece in pieces if piece.text),
        tuple(image for piece in pieces for image in piece.images),
    )


def to_memo(material: Material) -> dict[str, Any]:
    """Return the material as JSON values, which `from_memo` reads back."""
    # Images are in hex, because redacting the memo could find a secret's shape in base64.
    images = [[image.data.hex(), image.media_type] for image in material.images[:MAX_IMAGES]]
    return {"name": material.name, "text": material.text, "images": images}


def from_memo(value: dict[str, Any]) -> Material:
    images = (Image(bytes.fromhex(data), media_type) for data, media_type in value["images"])
    return Material(value["name"], value["text"], tuple(images))


def visible_images(context: Context, material: Material) -> tuple[Image, ...]:
    """Return the images that the model can be sent.

    Those that are left out become a notice, or a UsageError if there is no text either.
    """
    if not material.images:
        return ()
    model = context.model_names()[0]
    reads_images = model.provider == "anthropic" or _READS_IMAGES.search(model.name)
    if not reads_images:
        reason = f"{model.name} is not known to read images"
        if not material.text.strip():
            raise UsageError(f"{reason}. Paste the text, or choose a model that can see.")
        context.span.notice(f"{reason}, so only the text was read.")
        return ()
    if len(material.images) > MAX_IMAGES:
        context.span.notice(f"Only the first {MAX_IMAGES} images were read.")
    return material.images[:MAX_IMAGES]
