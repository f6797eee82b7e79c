"""Runs the real commitlint, as a judge that shares no code with Gofer."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from subagents.base.errors import GoferError, UsageError
from subagents.base.process import run_process
from subagents.base.text import one_line, shorten

_INSTALL_COMMAND = "npm install -g @commitlint/cli @commitlint/config-conventional"
_BROKEN_RULE = re.compile(r"^✖ .*\[([a-z-]+)\]$", re.MULTILINE)
_TIMEOUT_SECONDS = 120


def find_commitlint() -> Path:
    program = shutil.which("commitlint")
    if program:
        return Path(program).resolve()
    raise UsageError(f"commitlint is not on PATH. Install it: {_INSTALL_COMMAND}")


async def broken_rules(commitlint: Path, message: str, rules: Mapping[str, Any]) -> list[str]:
    """Return the rules that `message` breaks, of `config-conventional` overlaid with `rules`."""
    config = {"extends": ["@commitlint/config-conventional"], "defaultIgnores": False}
    packages = [str(folder) for folder in commitlint.parents if folder.name == "node_modules"]
    env = {"PATH": os.environ.get("PATH", ""), "NODE_PATH": os.pathsep.join(packages)}
    # commitlint runs in a folder of its own, so that no settings of the repository's are run as
    # code.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rules.json").write_text(json.dumps(config | {"rules": rules}, default=str))
        command = [str(commitlint), "--config", "rules.json", "--color=false"]
        try:
            output = await run_process(
                command, cwd=Path(folder), env=env, timeout=_TIMEOUT_SECONDS, stdin=message.encode()
            )
        except OSError as error:
            reason = error.strerror or "no answer"
            raise GoferError(f"Cannot run commitlint ({reason}). Try: {_INSTALL_COMMAND}") from None
    broken = _BROKEN_RULE.findall(output.text)
    if output.code and not broken:
        error_line = re.search(r"^\w*Error: .*", output.stderr, re.MULTILINE)
        reason = shorten(
            one_line(error_line[0] if error_line else output.stderr or output.text), 200
        )
        raise GoferError(f"commitlint failed ({reason}). Try: {_INSTALL_COMMAND}")
    return broken
