"""Text made fit for a public place: a channel or a forge."""

import re
from pathlib import Path

from subagents.engine import Engine

# An escaped backtick, a code block or inline code.
_CODE = r"\\`|```[\s\S]*?```|`[^`\n]+`"


def make_public(engine: Engine, text: str) -> str:
    """Return `text` with no secret and no path of the host. Code keeps the workspace's path."""
    text = _replace_folder(text, engine.settings.home, "GOFER_HOME", keeps_code=False)
    text = _replace_folder(text, engine.settings.workspace, ".", keeps_code=True)
    return engine.redact(text)


def _replace_folder(text: str, folder: Path, name: str, *, keeps_code: bool) -> str:
    """Write `name` wherever a path in `text` starts with `folder`, unless `folder` is `/`.

    With `keeps_code`, a path inside Markdown code stays as it is.
    """
    if folder == folder.parent or str(folder) not in text:
        return text
    path_pattern = rf"(?<![\w./-]){re.escape(str(folder))}(?![\w-])"
    if keeps_code:
        # Code matches the first group, and is put back unchanged.
        return re.sub(f"({_CODE})|{path_pattern}", lambda match: match[1] or name, text)
    return re.sub(path_pattern, name, text)
