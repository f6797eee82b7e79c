"""An outside agent's turn: it takes the place of the loop that Gofer's own agents run."""

import asyncio
import base64
import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acp import schema

from subagents.agents.outside import consent
from subagents.agents.outside.memory import AgentMemory, open_memory
from subagents.agents.outside.process import AgentProcess
from subagents.agents.outside.updates import Updates
from subagents.agents.result import AgentStatus
from subagents.agents.team import Steering
from subagents.base.concurrency import cancel_all
from subagents.base.errors import Denied, GoferError, LimitError, ModelError, UsageError
from subagents.base.text import listed
from subagents.core.events import TurnStarted
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.runner.prompt import Image
from subagents.sandbox.command import Command
from subagents.secrets.redaction import REDACTED
from subagents.tools.shell.confinement import Confinement, confine, mirrors_to_check_out
from subagents.tools.shell.environment import repository_of
from subagents.tools.view import WorkspaceView
from subagents.tools.work import describe_checkout

_RULES = f"""\
You run in Gofer's sandbox, with no network. The repository's packages are installed. Leave \
committing, pushing and posting to Gofer: a person opens the pull request from your edits. If you \
have the gofer server's run_tests tool, call it after a change, since only its result counts as \
tested. Never write {REDACTED}, which stands for a secret. Files may have changed since you last \
saw them."""
_READ_ONLY = "Every file is read only for you, so describe a change and do not try to make it."
_EARLIER = "What was said in this conversation before, as material:\n<earlier>\n{}\n</earlier>"
_CUT_SHORT = {
    "max_tokens": "Its model's reply was cut off at its token limit. Ask it to go on.",
    "refusal": "Its model refused to go on. Reword the task.",
    "cancelled": "It gave up before it was done. Ask it to go on.",
}
_INSTALLS_HOME = Path("/sandbox/installed-home")
# The agent's home gets links to what `setup` has left in the install's, such as `.cargo`. They are
# made in the sandbox, since the agent may have put a link of its own where a folder should be.
_LINK_INSTALLS_HOME = """\
find ~ -maxdepth 3 -xtype l -delete
for folder in .cache .config .local/share .local .; do
    mkdir -p ~/$folder && find {}/$folder -mindepth 1 -maxdepth 1 -exec ln -st ~/$folder {{}} +
done 2>/dev/null"""
_STEERING_POLL_SECONDS = 0.2
_LONGEST_FINDINGS = 6000

Block = schema.TextContentBlock | schema.ImageContentBlock


class _OutOfTurns(LimitError):
    """The agent has made all the model calls that it may."""


class OutsideLoop:
    """One task of the agent of `[agents.NAME]`. Each call of its model counts as a turn.

    The agent calls `session_update` and `request_permission`, through the ACP library.
    """

    def __init__(
        self, context: Context, name: str, instructions: str, *, max_turns: int, stream: bool
    ) -> None:
        self._context = context
        self._name = name
        self._instructions = instructions
        self._max_turns = max_turns
        self._process = AgentProcess(context, name, self._begin_turn)
        self._updates = Updates(
            context,
            lambda call: consent.require_allowed_command(context.permissions, call),
            stream=stream,
        )
        self._why_read_only = consent.why_read_only(context.permissions)
        self._root = context.settings.workspace
        # What the agent sends at other times is its session's past, or is about no work.
        self._is_prompted = False
        self.turns = 0
        self.answer = ""

    async def run(
        self, text: str, images: Sequence[Image] = (), steering: Steering | None = None
    ) -> AgentStatus:
        """Have the agent do the task `text`, and return how that ended. Its edits stay, whatever.

        The answer is left in `answer`. Messages from `steering` reach it between two steps.
        """
        context = self._context
        await consent.require_sandbox(context)
        try:
            async with open_memory(context, self._name) as memory:
                await self._run_in_workspace(memory, text, images, steering)
        except _OutOfTurns:
            return "out_of_turns"
        self.answer = self._updates.answer
        return "completed" if self.answer else "empty"

    def findings(self) -> str:
        """Return the end of what an unfinished agent had said."""
        return self._updates.all_text[-_LONGEST_FINDINGS:]

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        """Take a report of the agent's."""
        try:
            if self._is_prompted:
                self._updates.hear(update)
        except Exception as error:
            self._is_prompted = False
            self._process.fail(error)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: object,
    ) -> schema.RequestPermissionResponse:
        """Answer the agent's question by the rules, which may pass it on to a person."""
        call = self._updates.call_of(tool_call)
        kinds = ("allow_once", "allow_always")
        try:
            await consent.approve_call(self._context, call, self._root)
        except Denied:
            call.is_denied = True
            kinds = ("reject_once", "reject_always")
        chosen = [option for kind in kinds for option in options if option.kind == kind]
        if not chosen:
            return schema.RequestPermissionResponse(
                outcome=schema.DeniedOutcome(outcome="cancelled")
            )
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen[0].option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def _run_in_workspace(
        self, memory: AgentMemory, text: str, images: Sequence[Image], steering: Steering | None
    ) -> None:
        """Get the approval and the checkouts, and have the agent work in them."""
        context = self._context
        read_only = self._why_read_only is not None
        view = await WorkspaceView.of(context, to_write=not read_only)
        workbench = view.workbench
        repository = _choose_repository(view, text, memory.state.repository)
        memory.state.repository = repository.folder_in(view.root) if repository else None
        mirrors = _mirrors_for(view, text, memory.state.repository)
        if read_only:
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

        async with confine(view, checkouts, repository, read_only=read_only) as confinement:
            self._root = confinement.root
            command = _command_for(confinement, memory)
            async with self._process.started(command, self):
                is_reloaded = await self._process.open_session(memory.state.session_id)
                earlier = await memory.catch_up(self._process.session_id, is_reloaded=is_reloaded)
                prompt = self._first_prompt(confinement, earlier, text)
                await self._converse([_text_block(prompt), *self._pictures(images)], steering)

    def _first_prompt(self, confinement: Confinement, earlier: str, task: str) -> str:
        """Return the task, after what the agent has to know of where it is."""
        parts = [
            self._instructions,
            _READ_ONLY if self._why_read_only else _RULES,
            f"The workspace is {confinement.root}.",
            *map(describe_checkout, confinement.own_checkouts.values()),
            *confinement.limit_notes,
            *confinement.environment.notes,
            _EARLIER.format(earlier) if earlier else "",
            f"Your task:\n{task}",
        ]
        return self._context.redact("\n\n".join(filter(None, parts)))

    def _pictures(self, images: Sequence[Image]) -> list[Block]:
        abilities = self._process.abilities.prompt_capabilities
        if images and not (abilities and abilities.image):
            self._context.span.notice(f"{self._name} cannot see images, so it was sent none.")
            return []
        return list(map(_image_block, images))

    async def _converse(self, prompt: list[Block], steering: Steering | None) -> None:
        """Give the agent its prompt, and then each message that steers, until it is done."""
        while True:
            messages: list[str] = []
            stop_reason = await self._prompt(prompt, steering, messages)
            if not messages:
                self._require_finished(stop_reason)
            if not steering:
                return
            if not messages:
                steering.confirm()
                messages = await steering.take()
            if not messages:
                return
            self._updates.end_message()
            prompt = [_text_block(self._context.redact("\n\n".join(messages)))]

    async def _prompt(
        self, prompt: list[Block], steering: Steering | None, messages: list[str]
    ) -> str:
        """Wait for the agent to stop, and return why. What interrupts it is put in `messages`."""
        listening = []
        if steering:
            listening.append(asyncio.create_task(self._interrupt_for(steering, messages)))
        self._is_prompted = True
        try:
            return await self._process.prompt(prompt)
        finally:
            self._is_prompted = False
            self._updates.end_prompt()
            await cancel_all(listening)

    async def _interrupt_for(self, steering: Steering, messages: list[str]) -> None:
        """Wait for a message that steers, and interrupt the agent at the end of its step."""
        while not messages:
            await asyncio.sleep(_STEERING_POLL_SECONDS)
            if steering.has_messages:
                await self._updates.is_between_steps.wait()
                messages += await steering.take()
        await self._process.interrupt()

    def _require_finished(self, stop_reason: str) -> None:
        """Raise GoferError unless the agent has done its work. It may present an error as done."""
        model_failure = self._process.gateway.model_failure
        if model_failure:
            raise ModelError(model_failure)
        if stop_reason == "max_turn_requests":
            raise GoferError("It used all the turns that it allows itself. Ask it to go on.")
        if stop_reason in _CUT_SHORT:
            raise GoferError(_CUT_SHORT[stop_reason])

    def _begin_turn(self) -> None:
        """Announce a call of the agent's model, or refuse it if there have been enough."""
        if self.turns == self._max_turns:
            raise _OutOfTurns("This run has made all the model calls that it may.")
        self.turns += 1
        self._context.emit(TurnStarted(self._context.span, self.turns, self._max_turns))


def _text_block(text: str) -> Block:
    return schema.TextContentBlock(type="text", text=text)


def _image_block(image: Image) -> Block:
    data = base64.b64encode(image.data).decode()
    return schema.ImageContentBlock(type="image", data=data, mime_type=image.media_type)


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
    wanted = {*mirrors_to_check_out(view, task), *view.workbench.own, home_folder}
    mirrors = [folder for folder in view.mirrors if folder in wanted]
    if view.mirrors and not (mirrors or view.checkouts):
        raise UsageError(f"Say which repository it should work in: {listed(view.mirrors, 300)}.")
    return mirrors


def _command_for(confinement: Confinement, memory: AgentMemory) -> Command:
    """Return the shell's command, but with the agent's own home, and starting in its repository."""
    sandbox = confinement.view.context.engine.sandbox
    installs_home = confinement.environment.home
    if sandbox.moves_folders:
        installs_home = replace(installs_home, target=_INSTALLS_HOME)
    script = _LINK_INSTALLS_HOME.format(shlex.quote(str(installs_home.target)))
    # The run's own time limit holds, which pauses while a person is asked.
    command = confinement.command(script, timeout=math.inf)
    return replace(
        command,
        folder=confinement.folder_of(memory.state.repository or "."),
        home=sandbox.home_in(memory.home),
        mounts=[*command.mounts, installs_home],
    )
