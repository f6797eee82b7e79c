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
    """Run every check, and return the results, redacted, with the invite link."""
    async with Engine(settings) as engine:
        checks = [Check("settings", "warning", warning) for warning in settings.warnings]
        checks += [await checkup.check_git(engine), checkup.check_home(engine)]
        checks.append(await checkup.check_database(engine))
        discord, runs, forges, servers, github, sandbox = await asyncio.gather(
            check_discord(settings),
            _check_runs(engine),
            checkup.check_other_forges(engine),
            checkup.check_servers(engine),
            checkup.check_github(engine),
            checkup.check_sandbox(engine),
        )
    discord_checks, invite = discord
    checks += [*runs, *forges, *servers, github, sandbox, *discord_checks]
    return [_redacted(engine, check) for check in checks], invite


def _redacted(engine: Engine, check: Check) -> Check:
    fix = engine.redact(check.fix) if check.fix else check.fix
    return replace(check, detail=engine.redact(check.detail), fix=fix)


async def _check_runs(engine: Engine) -> list[Check]:
    """Check what a run needs: the workspace, its tests and token, its rules, models and agents."""
    try:
        context = await engine.context(terminal_caller())
    except GoferError as error:
        failure = checkup.failure("workspace", error)
        detail = f"No run can start, so the models were not tried either. {failure.detail}"
        return [replace(failure, detail=detail)]
    checks = [await checkup.check_workspace(context)]
    checks += await checkup.check_tests(context)
    checks += await checkup.check_programs(context)
    checks += await checkup.check_write_access(context)
    checks += await checkup.check_path_rules(context)
    checks += await checkup.check_models(context)
    checks += await checkup.check_agents(context)
    return checks
