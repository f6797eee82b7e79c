"""From a checkout to a pull request: one commit, one approval, one push, and never a second one."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy.orm import Session

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GitError, GoferError, LimitError, ModelError, UsageError
from subagents.base.text import listed, one_line, shorten
from subagents.checkouts.cards import MAX_PATCH_BYTES
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.origin import PUSHED
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.staging import describe_left_out
from subagents.checkouts.topic import TopicWork
from subagents.core.test_run import TestRun
from subagents.engine import Context
from subagents.errands.git_commit_msg import (
    MAX_HINT_LENGTH,
    CommitRequest,
    NothingToCommit,
    write_message,
)
from subagents.forges.facts import ForgeError
from subagents.git.repository import Changes, Repository
from subagents.inputs.diffs.source import DiffSource, barred_path_test, read_diff
from subagents.jobs.front_end import Place
from subagents.jobs.records import JobRecord, JobReport, add_job, unfinished_jobs
from subagents.jobs.runner import new_job_id
from subagents.permissions import Action
from subagents.testing.claims import claims_passing
from subagents.testing.runs import TestedTree
from subagents.tools.execution import authorize
from subagents.tools.forge.descriptions import describe, tests_section, with_section
from subagents.tools.forge.issues import MAX_TITLE
from subagents.tools.forge.posting import Poster, as_readers_see, screened

TOOL = "open_pull_request"
# The kind of job that opens an approved pull request, if the run that was to do so did not.
OPENING_JOB = "pull-request"

_CI_FILE = re.compile(
    r"\.(?:github|gitea|forgejo)/(?:workflows|actions)/|\.(?:circleci|buildkite|woodpecker)/"
    r"|(?:\.gitlab-ci|\.woodpecker|\.drone|\.travis|azure-pipelines)\.ya?ml$|Jenkinsfile$"
)


async def open_pull_request(context: Context, repository: Repository, title: str, body: str) -> str:
    """Or push to the one that is open. Gives what the agent is told."""
    title = " ".join(title.split())
    if len(title) > MAX_TITLE:
        raise UsageError(f"Keep the title to {MAX_TITLE} characters.")
    poster = await Poster.open(context, repository, TOOL)
    workbench = context.workbench
    assert workbench
    work = await workbench.work_in(repository)
    proposal = Proposal(poster, workbench.store, work)
    is_new = work.topic.pull is None
    try:
        base = await proposal.bring_up_to_date()
        said = await proposal.publish(title, body)
    except (ForgeError, GitError) as error:
        if not work.topic.is_pushed or await work.has_unpushed_work() or work.topic.parents[1:]:
            raise
        where = work.topic.url or f"The branch {work.topic.branch}"
        raise GoferError(
            f"{PUSHED}: {where} has the change. {error} Ask again to finish."
        ) from None
    if context.retry_key and is_new:
        context.retry_key.pull_requests[repository.key] += 1
    said = f"{said} {describe_left_out(work.left_out)}".strip()
    workbench.published[repository.folder_in(context.settings.workspace)] = str(work.topic.url)
    if not workbench.store.conversation:  # It has no card.
        context.span.notice(f"The pull request is {work.topic.url}")
    conflicts = (await work.git.merge(work.topic.parents[0], base))[1]
    if conflicts:
        trouble = f"It conflicts with {work.topic.base} in {listed(conflicts, 200)}."
        context.span.notice(f"{trouble} Gofer can merge that in.")
        return f"{said} {trouble} merge_branch brings that in."
    return said


@dataclass(frozen=True)
class Proposal:
    poster: Poster
    store: CheckoutStore
    work: TopicWork

    async def bring_up_to_date(self) -> str:
        """With its pull request, its branch and its base, whose commit it gives."""
        work = self.work
        topic = self.work.topic
        if topic.is_from_fork:
            raise Denied(
                "This work holds code from a fork. Gofer may not write there, and a push here "
                "would run that code with this repository's secrets. Take the change as a patch."
            )
        await self._continue_earlier_try()
        if topic.pull:
            pull = await self.poster.forge.pull(topic.pull)
            topic.base = pull.base
            if not pull.is_open:
                await work.start_anew(is_merged=pull.is_merged)
        if (topic.is_pushed or topic.approved) and (conflict := await work.catch_up()):
            self.poster.context.span.notice(conflict)
        base = await work.find_base()
        await self.store.save(work)
        return base

    async def _continue_earlier_try(self) -> None:
        """For work that is repeated, take the branch and the pull request of its first try."""
        key = self.poster.context.retry_key
        work = self.work
        topic = work.topic
        if key is None or topic.is_pushed:
            return
        topic.branch = key.next_branch(work.source.key)
        conflict = await work.catch_up()
        if conflict:
            self.poster.context.span.notice(conflict)
        url = await self._open_pull_request_url() if topic.is_pushed else None
        if url:
            self._note_pull_request(url)

    async def _open_pull_request_url(self) -> str | None:
        """Return the address of the open pull request for this work's branch, if there is one."""
        for pull in await self.poster.forge.pulls():
            if pull.head == self.work.topic.branch and not pull.is_from_fork:
                return pull.url
        return None

    def _note_pull_request(self, url: str) -> None:
        topic = self.work.topic
        topic.url = url
        topic.pull = int(url.rpartition("/")[2])
        topic.approved = None

    async def _leave_opening_job(self) -> None:
        """Have a bot open the pull request later, in case this run does not get that far."""
        context = self.poster.context
        caller = context.caller
        if not (caller.channel_id and self.store.conversation):
            return
        job = JobRecord(
            id=new_job_id(),
            kind=OPENING_JOB,
            user_id=caller.user_id,
            request={"checkout": self.work.origin.id},
            report=JobReport(place=Place(guild_id=caller.guild_id, channel_id=caller.channel_id)),
        )

        def replace_job(session: Session) -> None:
            self._delete_opening_jobs(session)
            add_job(session, job)

        await context.database.write(replace_job)

    def _delete_opening_jobs(self, session: Session) -> None:
        for job in unfinished_jobs(session, kind=OPENING_JOB, state="working"):
            if job.request["checkout"] == self.work.origin.id:
                session.delete(job)

    async def publish(self, title: str, notes: str) -> str:
        context = self.poster.context
        work = self.work
        topic = self.work.topic
        tree = await work.snapshot()
        await work.require_resolved(tree)
        if not topic.pull and tree == await work.git.tree_of(topic.start):
            nothing = f"Nothing in {work.source.name} differs from {topic.base}"
            if work.left_out:
                raise UsageError(
                    f"{nothing} that can be pushed. {describe_left_out(work.left_out)}"
                )
            raise UsageError(f"{nothing}.")
        await work.require_fit_to_push(tree)
        commit = topic.parents[0]
        message = ""
        if len(topic.parents) > 1 or tree != await work.git.tree_of(commit):
            message = await self._message(tree, title, notes)
            commit = await work.git.commit_tree(tree, *topic.parents, message=message)
        tests = await TestedTree.of(context, work, tree).result()
        if tests == TestRun("not run") and tree != await work.tree_to_test():
            tests = TestRun("not run", "the checkout has other files than this commit")
        warnings = await self._warnings(tree)
        facts = tests_section(context, tests, commit, warnings)
        if topic.pull:
            return await self._add_to(topic.pull, commit, message, facts, warnings)
        if message or not topic.approved:
            subject, _, reason = (message or await self._last_message()).partition("\n")
            reason = re.sub(r"(?m)^Requested-by: .*", "", reason)
            body = await describe(context, work, notes.strip() or reason.strip() or subject, facts)
            title = screened(context, subject if claims_passing(title) else title or subject)
            summary = f"Open a draft pull request in {work.source.name}, into {topic.base}"
            summary += f": {shorten(title, 70)}. Tests {tests.status}"
            await self._approve(summary, f"Title: {title}\n\n{body}", commit, message, warnings)
            await self._leave_opening_job()
            topic.approved = [title, body]
            await self.store.save(work)
            await finish_even_if_cancelled(self._push(commit))
        url = await finish_even_if_cancelled(self.finish())
        if self.store.conversation:
            with suppress(GoferError):  # Then the job only repeats the address.
                await context.database.write(self._delete_opening_jobs)
        return f"Opened {url} as a draft. {tests}."

    async def finish(self) -> str:
        """Open the pull request that was approved for the pushed branch, unless it is there."""
        forge = self.poster.forge
        topic = self.work.topic
        assert topic.approved and topic.base
        (title, body) = topic.approved
        base = topic.base

        receipt = await self.poster.send_once(
            self._open_pull_request_url, lambda: forge.post_pull(topic.branch, base, title, body)
        )
        url = str(receipt.url)
        self._note_pull_request(url)
        await self.store.save(self.work)
        return url

    async def _add_to(
        self, number: int, commit: str, message: str, facts: str, warnings: list[str]
    ) -> str:
        forge = self.poster.forge
        topic = self.work.topic
        pull = await forge.issue(number)
        if not message and facts in pull.body:
            return f"{topic.url} has all of this already."
        what = "Add a commit to" if message else "Say what the tests did in"
        summary = f"{what} {self.work.source.name}#{number}"
        await self._approve(summary, f"Title: {pull.title}\n\n{facts}", commit, message, warnings)

        if not (await forge.pull(number)).is_open:
            raise GoferError(
                f"{topic.url} was merged or closed meanwhile. Ask again for a new one."
            )

        async def send() -> str:
            await self._push(commit)
            await forge.describe_pull(number, with_section((await forge.issue(number)).body, facts))
            return f"{topic.url} at {commit[:10]}"

        await finish_even_if_cancelled(self.poster.logged(send))
        return f"Updated {topic.url}; its title and text stay. {as_readers_see(facts)}"

    async def _approve(
        self, summary: str, text: str, commit: str, message: str, warnings: list[str]
    ) -> None:
        work = self.work
        topic = self.work.topic
        heading = f"From: {topic.branch}\nInto: {topic.base}\n{as_readers_see(text)}\n\n"
        heading += f"Commit: {message}\n\n" if message else ""
        if message and topic.is_pushed:
            new = await work.changes(topic.parents[0], commit, "-M")
            counts = (f"{one_line(it.path)} +{it.added} −{it.removed}" for it in new)
            heading += f"New in this push: {shorten(', '.join(counts), 1000)}\n\n"
        if work.left_out:
            heading += f"{describe_left_out(work.left_out)}\n\n"
        diff = await work.diff(topic.start, commit, most=MAX_PATCH_BYTES)
        detail = heading + diff.decode(errors="backslashreplace")
        summary = ". ".join([*(["It changes CI"] * bool(warnings)), summary])
        await authorize(self.poster.context, Action(TOOL, "outside"), summary, detail, "diff")

    async def _push(self, commit: str) -> None:
        work = self.work
        topic = self.work.topic
        if topic.parents == [commit] and topic.is_pushed:
            return
        await work.origin.push(commit, topic.branch, await work.large_files(commit))
        was_merging = len(topic.parents) > 1
        topic.parents = [commit]
        topic.is_pushed = True
        topic.conflicts = []
        await self.store.save(work)
        await work.follow_parents()
        if was_merging:
            work.before = await work.now()

    async def _message(self, tree: str, title: str, notes: str) -> str:
        """From the commit-message errand, once the change is known to hold no secret."""
        context = self.poster.context
        git = self.work.git
        topic = self.work.topic
        is_merge = len(topic.parents) > 1
        base = topic.start if is_merge else topic.parents[0]
        head = await git.commit_tree(tree, base)
        changes = Changes("range", f"changes in {git.name}", base, head, None)
        leaks = (await read_diff(context, DiffSource(git, changes)))[1].leaks.warnings
        if leaks:
            raise Denied(f"Nothing was pushed. {' '.join(leaks)}")
        if not is_merge and await git.changes(base, tree) != await self.work.changes(base, tree):
            raise Denied("Nothing was pushed: it would take along a file that a rule hides.")
        if is_merge:
            message = f"Merge {', '.join(it[:10] for it in topic.parents[1:])} into {topic.branch}"
        else:
            source = DiffSource(git, changes, is_barred=barred_path_test(context, git))
            hint = shorten(f"{title} {notes}".strip(), MAX_HINT_LENGTH)
            request = CommitRequest(
                hint=hint, style=settings_of(context.settings, git.source).commit_style
            )
            try:
                async with replace(context, model=None).step("git_commit_msg") as step:
                    message = (await write_message(step, source, request)).message
            except (ModelError, LimitError, UsageError, NothingToCommit) as error:
                if not title:
                    raise
                context.span.notice(f"The commit's message is the title. {error}")
                message = title
        subject, *lines = message.split("\n")
        kept = "\n".join([subject, *(line for line in lines if not claims_passing(line))]).strip()
        return screened(context, f"{kept}\n\nRequested-by: {one_line(context.caller.name)}")

    async def _last_message(self) -> str:
        return (
            await self.work.git.git("log", "-1", "--format=%B", self.work.topic.parents[0])
        ).text

    async def _warnings(self, tree: str) -> list[str]:
        changed = await self.work.changes(self.work.topic.start, tree)
        paths = [one.path for one in changed if _CI_FILE.match(one.path)]
        if not paths:
            return []
        warning = f"This changes what CI runs, perhaps with its secrets: {listed(paths, 200)}."
        self.poster.context.span.notice(warning)
        return [warning]
