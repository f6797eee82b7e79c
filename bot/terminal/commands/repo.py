"""`gofer repo`, which adds, lists, fetches and removes mirrors."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from bot.terminal.console.output import print_error, print_json, print_note, print_result
from bot.terminal.console.session import JsonFlag, in_context
from bot.terminal.render.mirrors import mirror_json, mirror_line
from bot.terminal.setup.adding import add_mirrors
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import one_line
from subagents.engine import Context
from subagents.inputs.selection.names import find_named
from subagents.mirrors.mirror import Mirror

MirrorJson = dict[str, Any]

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

    async def work(context: Context) -> tuple[list[MirrorJson], list[GoferError]]:
        additions = await add_mirrors(context, addresses, name, server)
        added = _mirrors_as_json(
            context, [addition.mirror for addition in additions if addition.mirror]
        )
        return added, [addition.error for addition in additions if addition.error]

    added, errors = in_context(work)
    _print_mirrors(added, as_json, prefix="Added ", errors=errors)


@app.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """List the mirrors of every server."""

    async def work(context: Context) -> list[MirrorJson]:
        return _mirrors_as_json(context, await _find_mirrors(context, []))

    mirrors = in_context(work)
    _print_mirrors(mirrors, as_json)
    if not mirrors and not as_json:
        print_result("No mirrors yet. Add one with: gofer repo add owner/name")


@app.command()
def fetch(
    names: Annotated[list[str] | None, typer.Argument(help="Leave out for all.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch mirrors now, however long it takes."""

    async def work(context: Context) -> list[MirrorJson]:
        mirrors = await _find_mirrors(context, names or [])
        if not mirrors:
            raise UsageError("There is no mirror to fetch. Add one with gofer repo add.")
        await context.engine.mirrors.fetcher.fetch(mirrors)
        return _mirrors_as_json(context, mirrors)

    mirrors = in_context(work)
    failed = [mirror["name"] for mirror in mirrors if mirror["fetch_error"]]
    errors = [GoferError(f"Could not fetch {name}.") for name in failed]
    _print_mirrors(mirrors, as_json, errors=errors)


@app.command()
def remove(names: list[str], as_json: JsonFlag = False) -> None:
    """Delete mirrors. Their remotes are untouched, and unpushed work is saved as patches."""
    from subagents.conversations.upkeep.handing_over import remove_mirror

    patches: list[str] = []

    async def work(context: Context) -> list[str]:
        mirrors = await _find_mirrors(context, names)
        for mirror in mirrors:
            for patch in await remove_mirror(context.engine, mirror):
                patches.append(str(patch))
                print_note(f"Work on {mirror.name} that was never pushed is in {patch}")
        return [mirror.name for mirror in mirrors]

    removed = in_context(work)
    if as_json:
        document = {"removed": removed}
        if patches:
            document["patches"] = patches
        print_json(document)
    else:
        print_result(one_line(f"Removed {', '.join(removed)}."))


async def _find_mirrors(context: Context, names: list[str]) -> list[Mirror]:
    """Return the mirrors of any server that `names` mean, or all of them if there is no name."""
    mirrors = await context.engine.mirrors.all(everyone=True)
    named = (mirror for name in names for mirror in find_named(mirrors, name, "mirror"))
    return list(dict.fromkeys(named)) or mirrors


def _mirrors_as_json(context: Context, mirrors: list[Mirror]) -> list[MirrorJson]:
    return [mirror_json(mirror, context.engine.mirrors.fetcher.state(mirror)) for mirror in mirrors]


def _print_mirrors(
    mirrors: list[MirrorJson], as_json: bool, prefix: str = "", errors: Sequence[GoferError] = ()
) -> None:
    """Print each mirror after `prefix`, then the errors, which set the exit code."""
    if as_json:
        failure = {"error": " ".join(map(str, errors))} if errors else {}
        print_json({"repos": mirrors, **failure})
    elif mirrors:
        print_result("\n".join(prefix + mirror_line(mirror) for mirror in mirrors))
    for error in errors:
        print_error(str(error))
    if errors:
        # As in every command, 2 is the exit code for wrong usage, and 1 for any other failure.
        raise typer.Exit(2 if all(isinstance(error, UsageError) for error in errors) else 1)
