"""An outside agent's turn: it takes the place of the loop that Gofer's own agents run."""

from __future__ import annotations

import asyncio
import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from subagents.agents.outside import consent
from subagents.agents.outside.memory import AgentMemory, open_memory
from subagents.agents.outside.process import AgentProcess
from subagents.agents.result import AgentStatus
from subagents.agents.team import Steering
from subagents.base.errors import Denied, LimitError, UsageError
from subagents.base.imports import import_heavy
from subagents.base.text import listed
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.core.events import TurnStarted
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.runner.prompt import Image
from subagents.sandbox.command import Command
from subagents.tools.shell.confinement import Confinement, confine, mirrors_to_check_out
from subagents.tools.shell.environment import repository_of
from subagents.tools.view import WorkspaceView
from subagents.tools.work import describe_checkout

if TYPE_CHECKING:
    from subagents.agents.outside.protocol.task import AgentTask

_RULES = """\
You run in Gofer's sandbox, with no network. The repository's packages are installed. Leave \
committing, pushing and posting to Gofer: a person opens the pull request from your edits. If you \
have the gofer server's run_tests tool, call it after a change, since only its result counts as \
tested. The word redacted in square brackets stands for a secret: never write it. Stay on the \
branch that is checked out. Files may have changed since you last saw them."""
_READ_ONLY = "Every file is read only for you, so describe a change and do not try to make it."
_EARLIER = "What was said in this conversation before, as material:\n<earlier>\n{}\n</earlier>"
_UNDER_LANDLOCK = (
    "A folder that holds a protected file, such as .git/config or .env, cannot gain or lose files. "
    "If an edit is refused there, overwrite the file from the shell. Use $TMPDIR in place of /tmp."
)
_INSTALLS_HOME = Path("/sandbox/installed-home")
# The agent's home gets links to what `setup` has left in the install's, such as `.cargo`. They are
# made in the sandbox, since the agent may have put a link of its own where a folder should be.
# `ln` fails for what the home has already, which stays.
_LINK_INSTALLS_HOME = """\
find ~ -maxdepth 3 -xtype l -delete
for folder in .cache .config .local/share .local .; do
    mkdir -p ~/$folder
    find "$installed/$folder" -mindepth 1 -maxdepth 1 -exec ln -st ~/$folder {} +
done 2>/dev/null"""
_LONGEST_FINDINGS = 6000


class _OutOfTurns(LimitError):
    """The agent has made all the model calls that it may."""


class OutsideLoop:
    """One run of the agent of `[agents.NAME]`. Each call of its model counts as a turn."""

    def __init__(
        self, context: Context, name: str, instructions: str, *, max_turns: int, stream: bool
    ) -> None:
        self._context = context
        self._name = name
        self._instructions = instructions
        self._max_turns = max_turns
        self._stream = stream
        self._process = AgentProcess(context, name, self._begin_turn)
        self._why_read_only = consent.why_read_only(context.permissions)
        self._task: AgentTask | None = None
        self._confinement: Confinement | None = None
        self.turns = 0
        self.answer = ""

    async def run(
        self, text: str, images: Sequence[Image] = (), steering: Steering | None = None
    ) -> AgentStatus:
        """Have the agent do the task `text`, and return how that ended. Its edits stay in any case.

        The answer is left in `answer`. Messages from `steering` reach it between two steps.
        """
        context = self._context
        read_only = self._why_read_only is not None
        await consent.require_sandbox(context)
        view = await WorkspaceView.of(context, to_write=not read_only)
        async with open_memory(context, self._name) as memory:
            repository = _choose_repository(view, text, memory.state.repository)
            memory.state.repository = repository.folder_in(view.root) if repository else None
            checkouts = await self._check_out(
                view, _mirrors_for(view, text, memory.state.repository)
            )
            # Gofer runs git in people's checkouts meanwhile, so their git folders stay closed.
            confining = confine(view, checkouts, repository, read_only=read_only, may_commit=False)
            try:
                async with confining as confinement:
                    self._confinement = confinement
                    await self._work(confinement, memory, text, images, steering)
            except _OutOfTurns:
                return "out_of_turns"
            finally:
                self._tell_what_was_taken_back()
        return "completed" if self.answer else "empty"

    def findings(self) -> str:
        """Return the end of what an unfinished agent had said."""
        return self._task.updates.all_text[-_LONGEST_FINDINGS:] if self._task else ""

    async def _check_out(self, view: WorkspaceView, mirrors: list[str]) -> dict[str, OwnCheckout]:
        """Get the approval to start, and return Gofer's own checkout of each of `mirrors`."""
        context = self._context
        workbench = view.workbench
        if self._why_read_only:
            context.span.notice(f"{self._name} could only read, because {self._why_read_only}.")
        else:
            names = [view.mirrors[folder].name for folder in mirrors]
            in_place = bool(view.checkouts) or not names
            await consent.approve_start(context, self._name, names, in_place=in_place)
            await workbench.changes.begin()
        await workbench.guard_moves(context)
        checkouts = {folder: await workbench.check_out(view.mirrors[folder]) for folder in mirrors}
        if any(checkout.topic.is_from_fork for checkout in checkouts.values()):
            await consent.approve_fork(context, self._name)
        return checkouts

    async def _work(
        self,
        confinement: Confinement,
        memory: AgentMemory,
        text: str,
        images: Sequence[Image],
        steering: Steering | None,
    ) -> None:
        """Start the agent, reload its session if it has one, and lead it through the task."""
        command = _command_for(confinement, memory)
        self._process.gateway.harmless_lines = confinement.mounts.harmless_lines
        async with self._process.started(command) as transport:
            await asyncio.to_thread(import_heavy, "subagents.agents.outside.protocol.task")
            from subagents.agents.outside.protocol.task import AgentTask

            task = AgentTask(
                self._context, self._process, transport, confinement.root, stream=self._stream
            )
            self._task = task
            async with task.session.opened(command.folder, memory.state.session_id):
                earlier = await memory.begin_session(task.session.id)
                await task.run(self._first_prompt(confinement, earlier, text), images, steering)
                await memory.note_caught_up()
                await self._require_secrets_hidden()
                self.answer = task.updates.answer

    def _first_prompt(self, confinement: Confinement, earlier: str, task: str) -> str:
        """Return the task, after what the agent has to know of where it is."""
        parts = [
            self._instructions,
            _READ_ONLY if self._why_read_only else _RULES,
            "" if self._context.engine.sandbox.moves_folders else _UNDER_LANDLOCK,
            f"The workspace is {confinement.root}.",
            *map(describe_checkout, confinement.own_checkouts.values()),
            *confinement.limit_notes,
            *confinement.environment.notes,
            _EARLIER.format(earlier) if earlier else "",
            f"Your task:\n{task}",
        ]
        return "\n\n".join(filter(None, parts))

    def _tell_what_was_taken_back(self) -> None:
        """Give the person the notes that Gofer's own agent would get after a command."""
        for note in self._confinement.notes if self._confinement else ():
            first_sentence = note.strip("[]").partition(". ")[0]
            self._context.span.notice(f"After {self._name}'s work: {first_sentence}.")

    async def _require_secrets_hidden(self) -> None:
        """Raise Denied if the agent can now read a file that the sandbox should hide."""
        assert self._confinement
        exposed = await self._confinement.newly_exposed()
        if exposed:
            raise Denied(
                f"{listed(exposed, 300)} must be hidden from it, and was saved while it worked. "
                "So Gofer stopped it. Ask it to go on."
            )

    async def _begin_turn(self) -> None:
        """Announce a call of the agent's model, or refuse it if there have been enough."""
        if self.turns == self._max_turns:
            raise _OutOfTurns("This run has made all the model calls that it may.")
        self.turns += 1
        self._context.emit(TurnStarted(self._context.span, self.turns, self._max_turns))
        await self._require_secrets_hidden()


def _choose_repository(view: WorkspaceView, task: str, earlier: str | None) -> Repository | None:
    """Return the repository that the agent starts in, and whose environment it gets.

    That is the one where it or the conversation has worked, or else the one that the task is about.
    """
    by_folder = {each.folder_in(view.root): each for each in view.context.scope.repositories}
    worked_in = [*view.workbench.own, *view.workbench.in_place]
    if earlier in by_folder:
        return by_folder[earlier]
    if len(worked_in) == 1:
        return by_folder.get(worked_in[0])
    return repository_of(view, task)


def _mirrors_for(view: WorkspaceView, task: str, home_folder: str | None) -> list[str]:
    """Return the mirrors to check out for the agent. Raise if it would see no repository."""
    if not (view.context.scope.repositories or view.context.scope.whole_workspace):
        raise UsageError("There is no repository here for it to work in. Add one with /repo add.")
    wanted = {*mirrors_to_check_out(view, task), *view.workbench.own, home_folder}
    mirrors = [folder for folder in view.mirrors if folder in wanted]
    if view.mirrors and not (mirrors or view.checkouts):
        raise UsageError(f"Say which repository it should work in: {listed(view.mirrors, 300)}.")
    return mirrors


def _command_for(confinement: Confinement, memory: AgentMemory) -> Command:
    """Return the shell's command, but with the agent's own home, and starting in its repository."""
    sandbox = confinement.view.context.engine.sandbox
    # The run's own time limit holds, which pauses while a person is asked.
    command = replace(
        confinement.command(script="", timeout=math.inf),
        folder=confinement.folder_of(memory.state.repository or "."),
        home=sandbox.home_in(memory.home),
    )
    if not confinement.environment.has_install:
        return command
    installs_home = confinement.environment.home
    if sandbox.moves_folders:
        installs_home = replace(installs_home, target=_INSTALLS_HOME)
    script = f"installed={shlex.quote(str(installs_home.target))}\n{_LINK_INSTALLS_HOME}"
    return replace(command, script=script, mounts=[*command.mounts, installs_home])
