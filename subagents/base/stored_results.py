"""Files that keep the results of slow work for other processes. Losing one only costs time."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from subagents.base.files import read_regular, replace_privately


def load_results(file: Path, rules: str) -> dict[str, Any]:
    """Return the results in `file`, or none if it is damaged or has other `rules`. This blocks."""
    try:
        content = read_regular(file) or b""
    except OSError:
        return {}
    checksum, _, body = content.partition(b"\n")
    if checksum != _checksum(rules, body):
        return {}
    results: dict[str, Any] = json.loads(body)
    return results


def save_results(file: Path, rules: str, results: Mapping[str, object]) -> None:
    """Replace `file` in one step, or leave it as it is if that fails. This blocks.

    `rules` names all that the results depend on, besides their keys. No folder is created, so a
    late write cannot bring back one that was deleted.
    """
    body = json.dumps(results).encode()
    with suppress(OSError):
        replace_privately(file, _checksum(rules, body) + b"\n" + body)


def _checksum(rules: str, body: bytes) -> bytes:
    return hashlib.sha256(rules.encode() + b"\n" + body).hexdigest().encode()
