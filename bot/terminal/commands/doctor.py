"""`gofer doctor`, which checks the set-up."""

import asyncio

import typer

from bot.terminal.console.output import print_error, print_json, print_result
from bot.terminal.console.session import JsonFlag, showing_progress
from bot.terminal.render.doctor import render_checks
from subagents.base.serial import to_json
from subagents.base.text import count
from subagents.settings import load_settings

app = typer.Typer(add_completion=False)


@app.command()
def doctor(as_json: JsonFlag = False) -> None:
    """Check the set-up, and print the invite link."""
    from bot.terminal.setup.doctor import check_all
    from subagents.doctor import Check

    async def check() -> tuple[list[Check], str | None]:
        async with showing_progress():
            return await check_all(load_settings())

    checks, invite = asyncio.run(check())
    failed_names = [check.name for check in checks if check.status == "failed"]
    error = f"{count(len(failed_names), 'check')} failed: {', '.join(dict.fromkeys(failed_names))}."
    if as_json:
        document = {"checks": to_json(checks), "invite_url": invite}
        if failed_names:
            document["error"] = error
        print_json(document)
    else:
        print_result(render_checks(checks))
        if invite:
            print_result(f"\nInvite link: {invite}")
    if failed_names:
        print_error(error)
        raise typer.Exit(1)
