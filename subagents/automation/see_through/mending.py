"""One round: the agent edits and tests, and Gofer checks the edit, pushes it and answers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from subagents.automation.see_through.chores import Chores, Remark
from subagents.automation.see_through.progress import CannotGoOn, SeeThroughLimit, SeeThroughState
from subagents.base.errors import GoferError
from subagents.base.text import listed, one_line, readable
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.starting import CheckoutStart
from subagents.checkouts.topic import Topic, TopicWork
from subagents.checkouts.workbench import TurnRequest
from subagents.conversations.message import Message
from subagents.conversations.queue import turn_queue
from subagents.engine import Context
from subagents.forges.facts import PullRequest
from subagents.git.command import literal_pathspecs
from subagents.git.queries import list_tree
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import failure_of_commit
from subagents.inputs.material import Material
from subagents.settings.tool_names import POSTING_TOOLS
from subagents.testing.paths import is_ci_path
from subagents.testing.proof.changed_files import ChangedFile, read_changed_files
from subagents.testing.proof.weakening import why_it_weakens
from subagents.tools.execution import open_workbench
from subagents.tools.forge.descriptions import notes_of
from subagents.tools.forge.pulls import open_pull_request
from subagents.tools.forge.reading import describe_thread
from subagents.tools.forge.replies import reply_to

# The forge's tools would show the agent what strangers write, and let it push past the checks.
_DENIED_TO_THE_AGENT = (
    *POSTING_TOOLS,
    "read_issue",
    "find_issues",
    "work_on",
    "merge_branch",
    "radar",
    "mcp_*",
)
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
    # The work has a conversation and a checkout of its own, so that nobody's talk or edits join it.
    conversation: str
    pull: PullRequest
    chores: Chores
    state: SeeThroughState
    limit: SeeThroughLimit
    save: Callable[[], Awaitable[None]]

    @property
    def _subject(self) -> str:
        return f"{self.repository.name}{self.pull.reference}"

    async def run(self) -> str | None:
        """Do the round, and return the commit that it pushed, if any. Raises CannotGoOn."""
        state = self.state
        if state.round_began_at not in ("", self.pull.head_sha) and not await self._has_work():
            await self._answer(self.pull.head_sha)  # Only the answers were left to do.
            return self.pull.head_sha
        conflicts = await self._begin()
        said = ""
        if conflicts:
            paths = listed(map(readable, conflicts), _LONGEST_LIST)
            said = await self._ask("conflict", _CONFLICT, base=self.pull.base, paths=paths)
        if self.chores.failing_checks:
            names = listed(self.chores.failing_checks, _LONGEST_LIST)
            said = await self._ask("checks", _CHECKS, *await self._failure_log(), names=names)
        if self.chores.proof_text:
            said = await self._ask("proof", _PROOF, Material("the proof", self.chores.proof_text))
        for remark in self.chores.remarks:
            await self._ask(remark.last.key, _REMARK, await self._describe(remark))
        commit = await self._check_and_push()
        await self._answer(commit)
        if commit is None and self.chores.needs_a_change:
            raise CannotGoOn(f"The agent changed nothing. It said: {said}")
        return commit

    @asynccontextmanager
    async def _open_work(self) -> AsyncIterator[tuple[Context, TopicWork]]:
        """Yield a checkout of the pull request's branch, with what others have pushed to it."""
        pull = self.pull
        request = TurnRequest(self.conversation, has_agent=False)
        async with (
            self.context.step("see_through") as step,
            open_workbench(step, request) as context,
        ):
            workbench = context.workbench
            assert workbench
            own = Topic(
                branch=pull.head, base=pull.base, is_pushed=True, pull=pull.number, url=pull.url
            )
            start = None if workbench.own else CheckoutStart(own=own)
            yield context, await workbench.check_out(self.repository, start)

    async def _has_work(self) -> bool:
        async with self._open_work() as (_context, work):
            return await _is_unpushed(work)

    async def _begin(self) -> list[str]:
        """Count the round, merge the base in if it conflicts, and return the files to resolve."""
        state = self.state
        if not state.round_began_at:  # A round that goes on after a crash is counted already.
            state.rounds += 1
        state.round_began_at = self.pull.head_sha
        await self.save()
        async with self._open_work() as (_context, work):
            if self.chores.has_conflict and not work.topic.is_merging:
                await work.merge_in(None)
            return work.topic.conflicts

    async def _ask(self, key: str, task: str, *attachments: Material, **names: str) -> str:
        """Have the agent do a task, unless it has in this round, and return what it said."""
        if key in self.state.answers:
            return self.state.answers[key]
        text = f"{task.format(subject=self._subject, **names)} {_RULES}"
        attachments = (*attachments, await self._describe_pull())
        permissions = self.context.permissions.narrowed(deny=_DENIED_TO_THE_AGENT)
        context = replace(self.context, permissions=permissions, approver=None)
        message = Message(text, attachments, agent=context.settings.default_agent)
        turn = turn_queue(context.engine).start(context, self.conversation, message)
        answer = await turn.answer()
        if self.limit.refusal or answer.error:
            raise CannotGoOn(self.limit.refusal or answer.error)
        self.state.answers[key] = "\n\n".join([answer.text, *answer.notices])
        await self.save()
        return self.state.answers[key]

    async def _describe_pull(self) -> Material:
        """Return what the pull request is for, since the agent has not seen it being made."""
        forge = await self.context.engine.forges.of(self.repository)
        notes = notes_of((await forge.issue(self.pull.number, is_pull=True)).body)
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
            if not await _is_unpushed(work):
                return None
            await open_pull_request(context, self.repository, "", "", check=self._require_harmless)
            return work.topic.parents[0]

    async def _require_harmless(self, work: TopicWork, tree: str) -> None:
        """Raise CannotGoOn if `tree` touches CI or weakens a test, beyond what the base brings."""
        if work.topic.pull != self.pull.number:  # The push would open another pull request.
            raise CannotGoOn("It was merged or closed meanwhile.")
        git = work.git
        pushed = await work.origin.fetch_branch(work.topic.branch) or self.pull.head_sha
        base = await work.find_base()
        from_base = [each for each in work.topic.parents[1:] if await git.contains(base, each)]
        before = await git.merge_all([pushed, *from_base])
        command = settings_of(self.context.settings, self.repository).test or ""
        for file in await read_changed_files(git, before, tree, work.is_hidden):
            is_of_ci = is_ci_path(file.path) or await _is_script_of_ci(work, before, file)
            reason = "touches CI's files" if is_of_ci else why_it_weakens(file, command)
            if reason:
                path = "a guarded file" if work.is_hidden(file.path) else readable(file.path)
                raise CannotGoOn(f"The change {reason}, in {path}. It was not pushed.")

    async def _answer(self, commit: str | None) -> None:
        """Post the answer to each remark, with the fact of whether anything was pushed."""
        fact = f"Gofer pushed {commit[:10]} in this round." if commit else "Nothing was pushed."
        for remark in self.chores.remarks:
            if remark.last.key not in self.state.answers:
                continue  # It came after the push, and is for the next round.
            text = f"{self.state.answers[remark.last.key]}\n\n{fact}"
            async with self.context.step("reply") as step:
                await reply_to(step, self.repository, self.pull.number, remark.last, text)


async def _is_unpushed(work: TopicWork) -> bool:
    return work.topic.is_merging or await work.has_unpushed_work()


async def _is_script_of_ci(work: TopicWork, commit: str, file: ChangedFile) -> bool:
    """Return whether a file is a script that one of CI's files at `commit` names."""
    if not (file.old.startswith("#!") or file.path.endswith(".sh") or "scripts/" in file.path):
        return False
    git = work.git.git
    ci_files = literal_pathspecs(filter(is_ci_path, await list_tree(git, commit, recursive=True)))
    search = ("grep", "-qF", "-e", file.path, commit, "--", *ci_files)
    return bool(ci_files) and (await git(*search, ok=(0, 1))).code == 0
