"""A trial start of an outside agent, in an empty folder and with no task."""

from subagents.agents.outside.consent import require_sandbox
from subagents.agents.outside.process import AgentProcess
from subagents.agents.outside.protocol.session import START_SECONDS, AgentSession
from subagents.base.errors import LimitError
from subagents.engine import Context
from subagents.sandbox.command import Command
from subagents.testing.run_folders import open_run_folder


async def try_start(context: Context, name: str) -> str:
    """Start the agent `name`, and say which it is and what model it gets. Raises GoferError."""

    async def refuse_call() -> None:
        raise LimitError("It called a model before it had a task. Install another release of it.")

    process = AgentProcess(context, name, refuse_call)
    await require_sandbox(context)
    async with open_run_folder(context.settings.home) as scratch:
        home = context.engine.sandbox.home_in(scratch / "home")
        command = Command(
            script="",
            folder=home.target,
            mounts=[],
            home=home,
            scratch=scratch,
            timeout=3 * START_SECONDS,
        )
        async with process.started(command) as transport:
            session = AgentSession(process, transport, client=object())
            async with session.opened(command.folder):
                return f"{session.title or 'it'} would use {process.models[0].name}"
