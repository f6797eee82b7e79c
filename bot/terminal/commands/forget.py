"""`gofer forget`, which erases what is stored about a user or a server."""

import re
from typing import Annotated

import typer

from bot.terminal.console.output import print_json, print_result
from bot.terminal.console.session import JsonFlag, ServerOption, in_context
from subagents.base.errors import UsageError
from subagents.base.text import count

app = typer.Typer(add_completion=False)


@app.command()
def forget(
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="A Discord id, or terminal:LOGIN.")
    ] = None,
    server: ServerOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase it; otherwise only count.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase what is stored about a user, a server, or a user in one server."""
    # An empty --user, as from an unset variable, must not come to mean the whole server.
    if user is not None:
        user = user.strip()
        if not re.fullmatch(r"[0-9]+|\w+:.+", user):
            raise UsageError("--user takes a Discord id, which is all digits, or terminal:LOGIN.")
    if not user and not server:
        raise UsageError("Say whom to forget with --user ID, --server ID or both.")
    rows = in_context(
        lambda context: context.engine.retention.forget(
            context, guild_id=server, user_id=user, confirmed=yes
        )
    )
    if as_json:
        print_json({"erased": yes, "rows": rows})
    elif not rows:
        print_result("Nothing is stored under that id.")
    else:
        total = count(sum(rows.values()), "row")
        lines = [f"Erased {total}." if yes else f"This would erase {total}. Add --yes to do it."]
        lines += [f"{table}: {number:,}" for table, number in rows.items()]
        print_result("\n".join(lines))
