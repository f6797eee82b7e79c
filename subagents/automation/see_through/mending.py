"""One round: the agent edits and tests, and Gofer checks the edit, pushes it and answers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from subagents.automation.see_through.chores import Chores, Remark
from subagents.automation.see_through.progress import CannotGoOn, SeeThroughLimit, SeeThroughState
from subagents.base.errors import GoferError
from subagents.base.text import listed, one_line, readable
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.topic import TopicWork
from subagents.checkouts.workbench import TurnRequest
from subagents.conversations.message import Message
from subagents.conversations.queue import turn_queue
from subagents.engine import Context
from subagents.forges.facts import PullRequest
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import failure_of_commit
from subagents.inputs.material import Material
from subagents.settings.tool_names import POSTING_TOOLS
from subagents.testing.paths import is_ci_path
from subagents.testing.proof.changed_files import read_changed_files
from subagents.testing.proof.weakening import why_it_weakens
from subagents.tools.execution import open_workbench
from subagents.tools.forge.descriptions import notes_of
from subagents.tools.forge.pulls import open_pull_request
from subagents.tools.forge.reading import describe_thread
from subagents.tools.forge.replies import reply_to

# The forge's tools would show the agent what strangers write, and let it push past the checks.
_DENIED_TO_THE_AGENT = (*POSTING_TOOLS, "read_issue", "find_issues", "work_on", "merge_branch")
_RULES = (
    "Edit the files and run the tests; Gofer pushes afterwards. Do not change CI's files or how "
    "the tests are run, and only add to tests. If that cannot be done, change nothing, and say why."
)
_CONFLICT = "{base} has been merged into {subject}. Resolve the conflict markers in {paths}."
_CHECKS = "The checks {names} of {subject} fail. Find the cause, and mend it."
_PROOF = "Mend {subject} so that its tests pass, and one of them fails without the change."
_REMARK = (
    "A reviewer wrote the attached comment on {subject}. Make the change that it asks for, if "
    "any. Your last message is posted as the answer, so address it to the reviewer."
)
_LONGEST_LIST = 500


@dataclass(frozen=True, kw_only=True)
class MendingRound:
    """Does the chores of one round. After a crash it is run again, and goes on where it was."""

    context: Context
    repository: Repository
    conversation: str
    pull: PullRequest
    chores: Chores
    state: SeeThroughState
    limit: SeeThroughLimit
    save: Callable[[], Awaitable[None]]

    @property
    def _subject(self) -> str:
        return f"{self.repository.name}#{self.pull.number}"

    async def run(self) -> str | None:
        """Do the round, and return the commit that it pushed, if any. Raises CannotGoOn."""
        conflicts = await self._begin()
        said = ""
        if conflicts:
            paths = listed(map(readable, conflicts), _LONGEST_LIST)
            said = await self._ask(_CONFLICT, base=self.pull.base, paths=paths)
        if self.chores.failing_checks:
            names = listed(self.chores.failing_checks, _LONGEST_LIST)
            said = await self._ask(_CHECKS, *await self._failure_log(), names=names)
        if self.chores.proof_text:
            said = await self._ask(_PROOF, Material("the proof", self.chores.proof_text))
        for remark in self.chores.remarks:
            if remark.last.key not in self.state.answers:
                answer = await self._ask(_REMARK, await self._describe(remark))
                self.state.answers[remark.last.key] = answer
                await self.save()
        commit = await self._check_and_push()
        await self._answer(commit)
        if commit is None and self.chores.needs_a_change:
            raise CannotGoOn(f"The agent changed nothing. It said: {said}")
        return commit

    @asynccontextmanager
    async def _open_work(self) -> AsyncIterator[tuple[Context, TopicWork]]:
        """Yield the conversation's checkout between turns, with what others have pushed."""
        request = TurnRequest(self.conversation, has_agent=False)
        async with (
            self.context.step("see_through") as step,
            open_workbench(step, request) as context,
        ):
            assert context.workbench
            work = await context.workbench.work_in(self.repository)
            if work.topic.pull != self.pull.number:
                raise CannotGoOn("Its conversation has moved on to other work.")
            yield context, work

    async def _begin(self) -> list[str]:
        """Count the round, merge the base in if it conflicts, and return the files to resolve."""
        state = self.state
        async with self._open_work() as (_context, work):
            if not state.is_in_round:
                if await work.has_unpushed_work():
                    raise CannotGoOn("Its conversation has other changes. Push or undo them first.")
                state.rounds += 1
                state.is_in_round = True
                await self.save()
            if self.chores.has_conflict and len(work.topic.parents) == 1:
                await work.merge_in(None)
            return work.topic.conflicts

    async def _ask(self, task: str, *attachments: Material, **names: str) -> str:
        """Take a turn in the pull request's conversation, and return what the agent said."""
        text = f"{task.format(subject=self._subject, **names)} {_RULES}"
        attachments = (*attachments, await self._describe_pull())
        permissions = self.context.permissions.narrowed(deny=_DENIED_TO_THE_AGENT)
        context = replace(self.context, permissions=permissions, approver=None)
        turn = turn_queue(context.engine).start(
            context, self.conversation, Message(text, attachments)
        )
        answer = await turn.answer()
        await self.save()
        if self.limit.refusal or answer.error:
            raise CannotGoOn(self.limit.refusal or answer.error)
        return "\n\n".join([answer.text, *answer.notices])

    async def _describe_pull(self) -> Material:
        """Return what the pull request is for, since the turns that made it may be out of sight."""
        forge = await self.context.engine.forges.of(self.repository)
        notes = notes_of((await forge.issue(self.pull.number)).body)
        branches = f"Your checkout is on its branch, which goes into {self.pull.base}."
        return Material("the pull request", f"{self.pull.title}\n{branches}\n\n{notes}")

    async def _failure_log(self) -> list[Material]:
        with suppress(GoferError):  # Without the log, the agent has the tests to go by.
            async with self.context.step("find_failure") as step:
                failure = await failure_of_commit(step, self.repository, self.pull.head_sha)
                return [Material(failure.name, failure.text)]
        return []

    async def _describe(self, remark: Remark) -> Material:
        parts = [f"{one_line(each.author)} wrote:\n{each.body}" for each in remark.comments]
        thread = remark.last.thread
        if thread:
            async with self.context.step("see_through") as step:
                parts.append(await describe_thread(step, self.repository, self.pull.number, thread))
        return Material("the comment", "\n\n".join(parts))

    async def _check_and_push(self) -> str | None:
        """Push the round's edits, and return the new commit. Return None if there are none."""
        async with self._open_work() as (context, work):
            if len(work.topic.parents) == 1 and not await work.has_unpushed_work():
                return None
            await open_pull_request(context, self.repository, "", "", check=self._require_harmless)
            return work.topic.parents[0]

    async def _require_harmless(self, work: TopicWork, tree: str) -> None:
        """Raise CannotGoOn if `tree` touches CI or weakens a test, beyond what the base brings."""
        git = work.git
        pushed = await work.origin.fetch_branch(work.topic.branch) or self.pull.head_sha
        base = await work.find_base()
        from_base = [each for each in work.topic.parents[1:] if await git.contains(base, each)]
        before = await git.merge_all([pushed, *from_base])
        command = settings_of(self.context.settings, self.repository).test or ""
        for file in await read_changed_files(git, before, tree, work.is_hidden):
            reason = (
                "touches CI's files" if is_ci_path(file.path) else why_it_weakens(file, command)
            )
            if reason:
                path = "a guarded file" if work.is_hidden(file.path) else readable(file.path)
                raise CannotGoOn(
                    f"The change {reason}, in {path}. It is kept here, and not pushed."
                )

    async def _answer(self, commit: str | None) -> None:
        """Post the answer to each remark, with the fact of whether anything was pushed."""
        fact = f"Gofer pushed {commit[:10]} in this round." if commit else "Nothing was pushed."
        for remark in self.chores.remarks:
            text = f"{self.state.answers[remark.last.key]}\n\n{fact}"
            async with self.context.step("reply") as step:
                await reply_to(step, self.repository, self.pull.number, remark.last, text)
