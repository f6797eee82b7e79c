"""Patches and code that someone pastes or attaches. Code is read as a new file."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from subagents.base.errors import UsageError
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.parser import Parser
from subagents.inputs.material import Material

_PATCH_START = re.compile(r"^(?:diff --git |@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@)", re.MULTILINE)
_FENCED = re.compile(r"\s*```(?:[\w+#-]*\n)?((?:(?!```).)*?)\n?```\s*", re.DOTALL)
_CHUNK = 256 * 1024


def is_patch(text: str) -> bool:
    return _PATCH_START.search(text, 0, _CHUNK) is not None


def given_fields(pieces: Sequence[Material]) -> dict[str, Any]:
    """A request's `text` and `name`. Several pieces become one patch, each with its own lines."""
    texts = [piece for piece in pieces if piece.text.strip()]
    if not texts:
        what = "an image" if pieces[-1].images else "empty"
        raise UsageError(f"{pieces[-1].name} is {what}. Give a patch or code as text.")
    text = texts[0].text if len(texts) == 1 else "\n".join(map(_as_patch, texts))
    return {"text": text, "name": ", ".join(piece.name for piece in texts)}


def parse_material(parser: Parser, material: Material) -> None:
    text = _unfenced(material.text)
    if is_patch(text):
        for chunk in _chunks(text):
            parser.feed(chunk)
        parser.close()
    elif text.strip():
        parser.add_file(FileDiff(_path_of(material), "new"), _chunks(text))


def _as_patch(material: Material) -> str:
    text = _unfenced(material.text).removesuffix("\n")
    if is_patch(text):
        return text
    header = f"--- /dev/null\n+++ b/{_path_of(material)}\n@@ -0,0 +1 @@"
    return header + f"\n{text}".replace("\n", "\n+")


def _unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text) if len(text) < _CHUNK else None
    return fenced[1] if fenced else text


def _path_of(material: Material) -> str:
    """A file's name, but not words such as "the pasted text"."""
    return material.name if re.fullmatch(r"\S+|.+\.\w+", material.name) else "snippet"


def _chunks(text: str) -> Iterator[str]:
    return (text[at : at + _CHUNK] for at in range(0, len(text), _CHUNK))
