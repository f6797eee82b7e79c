from collections.abc import Sequence
from typing import Annotated

import typer

from bot.terminal.adding import add_mirrors
from bot.terminal.output import print_error, print_json, print_result
from bot.terminal.render.mirrors import mirror_json, mirror_line
from bot.terminal.session import JsonFlag, in_context
from subagents.context import Context
from subagents.errors import GoferError, UsageError
from subagents.mirrors.catalog import list_mirrors, remove_mirror
from subagents.mirrors.fetching import Fetcher
from subagents.mirrors.mirror import Mirror
from subagents.mirrors.naming import find_named
from subagents.text import one_line

app = typer.Typer(add_completion=False, help="Mirror the team's repositories.")


@app.command()
def add(
    addresses: Annotated[
        list[str],
        typer.Argument(help="URLs, owner/name, folders, or an organisation to pick from."),
    ],
    name: Annotated[str | None, typer.Option(help="What to call it.")] = None,
    server: Annotated[
        str | None, typer.Option(help="The id of the one Discord server that may see it.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Clone mirrors, which every command can then read."""
    if server is not None and not (server.isascii() and server.isdigit()):
        raise UsageError("--server takes a Discord server's id, which is all digits.")
    additions = in_context(lambda context: add_mirrors(context, addresses, name, server))
    errors = [addition.error for addition in additions if addition.error]
    added = [addition.mirror for addition in additions if addition.mirror]
    _show(added, as_json, "Added ", errors)


@app.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """List the mirrors of every server."""
    mirrors = in_context(lambda context: _named(context, []))
    _show(mirrors, as_json)
    if not mirrors and not as_json:
        print_result("No mirrors yet. Add one with: gofer repo add owner/name")


@app.command()
def fetch(
    names: Annotated[list[str] | None, typer.Argument(help="Leave out for all.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch mirrors now, however long it takes."""

    async def work(context: Context) -> list[Mirror]:
        if not (mirrors := await _named(context, names or [])):
            raise UsageError("There is no mirror to fetch. Add one with gofer repo add.")
        await context.engine.service(Fetcher).fetch(mirrors)
        return mirrors

    mirrors = in_context(work)
    failed = [one.name for one in mirrors if one.engine.service(Fetcher).state(one).error]
    _show(mirrors, as_json, errors=[GoferError(f"Could not fetch {one}.") for one in failed])


@app.command()
def remove(names: list[str], as_json: JsonFlag = False) -> None:
    """Delete mirrors. Their remotes are untouched."""

    async def work(context: Context) -> list[str]:
        for mirror in (mirrors := await _named(context, names)):
            await remove_mirror(mirror)
        return [mirror.name for mirror in mirrors]

    removed = in_context(work)
    if as_json:
        print_json({"removed": removed})
    else:
        print_result(one_line(f"Removed {', '.join(removed)}."))


async def _named(context: Context, names: list[str]) -> list[Mirror]:
    mirrors = await list_mirrors(context.engine, everyone=True)
    named = (mirror for name in names for mirror in find_named(mirrors, name, "mirror"))
    return list(dict.fromkeys(named)) or mirrors


def _show(
    mirrors: list[Mirror], as_json: bool, verb: str = "", errors: Sequence[GoferError] = ()
) -> None:
    if as_json:
        failure = {"error": " ".join(map(str, errors))} if errors else {}
        print_json({"repos": [mirror_json(mirror) for mirror in mirrors], **failure})
    elif mirrors:
        print_result("\n".join(verb + mirror_line(mirror) for mirror in mirrors))
    for error in errors:
        print_error(str(error))
    if errors:
        raise typer.Exit(2 if all(isinstance(one, UsageError) for one in errors) else 1)
