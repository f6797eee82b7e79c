"""Every check of `gofer doctor`, in the order that it shows them."""

import asyncio
from dataclasses import replace

from bot.discord.doctor import check_discord
from bot.terminal.console.session import terminal_caller
from subagents import doctor as checkup
from subagents.base.errors import GoferError
from subagents.doctor import Check
from subagents.engine import Engine
from subagents.settings import Settings


async def check_all(settings: Settings) -> tuple[list[Check], str | None]:
    """The checks, and the invite link."""
    async with Engine(settings) as engine:
        checks = [Check("settings", "warning", warning) for warning in settings.warnings]
        checks += [await checkup.check_git(engine), checkup.check_home(engine)]
        checks.append(await checkup.check_database(engine))
        (of_discord, invite), of_runs, of_gitea, of_servers, *others = await asyncio.gather(
            check_discord(settings),
            _check_runs(engine),
            checkup.check_gitea(engine),
            checkup.check_servers(engine),
            checkup.check_github(engine),
            checkup.check_sandbox(engine),
        )
    redact = engine.redact
    return [
        replace(check, detail=redact(check.detail), fix=check.fix and redact(check.fix))
        for check in (*checks, *of_runs, *of_gitea, *of_servers, *others, *of_discord)
    ], invite


async def _check_runs(engine: Engine) -> list[Check]:
    try:
        context = await engine.context(terminal_caller())
    except GoferError as error:
        failure = checkup.failure("workspace", error)
        detail = f"No run can start, so the models were not tried either. {failure.detail}"
        return [replace(failure, detail=detail)]
    of_files = [await checkup.check_workspace(context), *await checkup.check_tests(context)]
    of_files += await checkup.check_path_rules(context)
    return [*of_files, *await checkup.check_models(context)]
