"""Reads the patches and code that someone pastes or attaches. Code counts as a new file."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from subagents.base.errors import UsageError
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.parser import DiffParser
from subagents.inputs.material import Material

_PATCH_START = re.compile(r"^(?:diff --git |@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@)", re.MULTILINE)
_FENCED = re.compile(r"\s*```(?:[\w+#-]*\n)?((?:(?!```).)*?)\n?```\s*", re.DOTALL)
_CHUNK = 256 * 1024


def is_patch(text: str) -> bool:
    return _PATCH_START.search(text, 0, _CHUNK) is not None


def diff_request_fields(pieces: Sequence[Material]) -> dict[str, Any]:
    """Return the `text` and `name` of a DiffRequest for what someone pasted or attached.

    Several pieces become one patch, in which each keeps its own line numbers.
    """
    texts = [piece for piece in pieces if piece.text.strip()]
    if not texts:
        what = "an image" if pieces[-1].images else "empty"
        raise UsageError(f"{pieces[-1].name} is {what}. Give a patch or code as text.")
    text = texts[0].text if len(texts) == 1 else "\n".join(map(_as_patch, texts))
    return {"text": text, "name": ", ".join(piece.name for piece in texts)}


def parse_material(parser: DiffParser, material: Material) -> None:
    """Feed a patch to `parser` as it is, and any other text as a new file."""
    text = _strip_code_fence(material.text)
    if is_patch(text):
        for chunk in _chunks(text):
            parser.feed(chunk)
        parser.close()
    elif text.strip():
        parser.add_file(FileDiff(_file_name(material), "new"), _chunks(text))


def _as_patch(material: Material) -> str:
    """Return the material as a patch. Text that is no patch becomes one that adds a file."""
    text = _strip_code_fence(material.text).removesuffix("\n")
    if is_patch(text):
        return text
    header = f"--- /dev/null\n+++ b/{_file_name(material)}\n@@ -0,0 +1 @@"
    added_lines = (chunk.replace("\n", "\n+") for chunk in _chunks(text))
    return "".join([header, "\n+", *added_lines])


def _strip_code_fence(text: str) -> str:
    """Return what is inside a Markdown code fence, if that fence is the whole text."""
    fenced = _FENCED.fullmatch(text) if len(text) < _CHUNK else None
    return fenced[1] if fenced else text


def _file_name(material: Material) -> str:
    """Return the material's name if it is a file's, and "snippet" for "the pasted text"."""
    return material.name if re.fullmatch(r"\S+|.+\.\w+", material.name) else "snippet"


def _chunks(text: str) -> Iterator[str]:
    return (text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK))
