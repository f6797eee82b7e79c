"""The results of `gofer doctor`, a line each, with the fix beneath."""

from collections.abc import Sequence

import typer

from subagents.base.text import one_line
from subagents.doctor import Check

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def render_checks(checks: Sequence[Check]) -> str:
    lines = []
    for check in checks:
        status = typer.style(f"{check.status:<8}", fg=_COLOURS[check.status])
        lines.append(f"{status} {check.name:<12} {one_line(check.detail)}")
        if check.fix:
            first, *further_lines = map(one_line, check.fix.split("\n"))
            # The fix starts under the detail, and its further lines under the text after "Fix:".
            lines += [f"{'':<21} Fix: {first}", *(f"{'':<26} {line}" for line in further_lines)]
    return "\n".join(lines)
