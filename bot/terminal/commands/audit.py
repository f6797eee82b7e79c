"""`gofer audit`, which shows the audit log."""

from typing import Annotated

import typer

from bot.phrases.audit import in_words, name_of
from bot.terminal.console.output import print_json, print_result
from bot.terminal.console.session import JsonFlag, ServerOption, in_context
from subagents.admin.audit import AuditEntry, read_audit
from subagents.base.serial import to_json
from subagents.base.text import one_line

app = typer.Typer(add_completion=False)


@app.command()
def audit(
    last: Annotated[int, typer.Option(min=1, max=10**6, help="How many entries.")] = 50,
    server: ServerOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show who changed settings and who approved what, newest first."""
    entries = in_context(lambda context: read_audit(context.database, server, last))
    if as_json:
        print_json({"entries": to_json(entries)})
    else:
        print_result("\n".join(map(_entry_line, entries)) or "The audit log is empty.")


def _entry_line(entry: AuditEntry) -> str:
    server = f" · {name_of(entry, f'server:{entry.guild_id}')}" if entry.guild_id else ""
    return one_line(f"{entry.time:%Y-%m-%d %H:%M} UTC{server} · {in_words(entry)}")
