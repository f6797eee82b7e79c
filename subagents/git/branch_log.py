"""The record of when a branch was seen at which commit.

Unlike a commit's date, this record tells when the commit arrived on the branch.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from subagents.base.files import read_regular
from subagents.git.layout import GitLayout

_FILE = "gofer.tips"
_REFLOG_ENTRY = re.compile(rb"(?m)^(\w+) (\w+) [^\t\n]*> (\d+) [-+]\d+\t?(.*)")
# These commands only discover a move that someone else made at an earlier time.
_CATCHING_UP = (b"fetch", b"pull", b"clone", b"remote")


class SeenTip(NamedTuple):
    """A commit at which a branch was seen, and when."""

    # In seconds since the epoch.
    time: float
    commit: str


def record_tips(git_dir: Path, tips: Iterable[SeenTip]) -> None:
    """Add to what Gofer has seen of the default branch in a git folder of its own."""
    with (git_dir / _FILE).open("a") as file:
        file.writelines(f"{tip.time:.3f} {tip.commit}\n" for tip in tips)


def recorded_tips(git_dir: Path) -> list[SeenTip]:
    """Return what `record_tips` has recorded in this git folder, oldest first."""
    lines = re.findall(rb"(?m)^(\d+\.\d+) (\w+)\n", read_regular(git_dir / _FILE) or b"")
    return [SeenTip(float(time), commit.decode()) for time, commit in lines]


def reflog_tips(layout: GitLayout, ref: str) -> list[SeenTip]:
    """Return the commits at which git's reflog shows `ref` in someone's checkout, oldest first."""
    log = read_regular(layout.common_dir / "logs" / ref) or b""
    tips = []
    for old, new, time, message in _REFLOG_ENTRY.findall(log):
        existed_before = bool(old.strip(b"0"))
        if existed_before and not message.startswith(_CATCHING_UP):
            # The move was made here, so the branch was at the old commit until this moment.
            tips.append(SeenTip(int(time), old.decode()))
        tips.append(SeenTip(int(time), new.decode()))
    return tips
