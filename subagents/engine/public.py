"""Text made fit for a public place: a channel or a forge."""

import re
from functools import partial

from subagents.engine import Engine

_CODE = r"\\`|```[\s\S]*?```|`[^`\n]+`"


def make_public(engine: Engine, text: str) -> str:
    """`text` with no secret and no path of the host. Code keeps the workspace's path."""
    home = engine.settings.home
    workspace = engine.settings.workspace
    for folder, name, kept in ((home, "GOFER_HOME", "(?!)"), (workspace, ".", _CODE)):
        if folder != folder.parent and str(folder) in text:
            path = rf"({kept})|(?<![\w./-]){re.escape(str(folder))}(?![\w-])"
            text = re.sub(path, partial(_unless_kept, name), text)
    return engine.redact(text)


def _unless_kept(name: str, found: re.Match[str]) -> str:
    return found[1] or name
