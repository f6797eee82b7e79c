"""From a checkout to a pull request: one commit, one approval, one push, and never a second one."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy.orm import Session

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GitError, GoferError, UsageError
from subagents.base.text import listed, one_line, shorten
from subagents.checkouts.cards import MAX_PATCH_BYTES
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.origin import PUSHED
from subagents.checkouts.staging import describe_left_out
from subagents.checkouts.topic import TopicWork
from subagents.engine import Context
from subagents.forges.facts import ForgeError
from subagents.git.repository import Repository
from subagents.jobs.front_end import Place
from subagents.jobs.records import JobRecord, JobReport, add_job, unfinished_jobs
from subagents.jobs.runner import new_job_id
from subagents.permissions import Action
from subagents.testing.claims import claims_passing
from subagents.testing.proof.result import PROOF_JSON
from subagents.tools.execution import authorize
from subagents.tools.forge.commits import without_trailers
from subagents.tools.forge.descriptions import with_tests_section, write_description
from subagents.tools.forge.issues import MAX_TITLE
from subagents.tools.forge.own_proofs import post_own_proof
from subagents.tools.forge.posting import Poster, as_readers_see, screened
from subagents.tools.forge.preparing import PreparedPush, PushCheck, prepare_push

TOOL = "open_pull_request"
# The kind of job that opens an approved pull request, if the run that was to do so did not.
OPENING_JOB = "pull-request"


async def open_pull_request(
    context: Context, repository: Repository, title: str, body: str, check: PushCheck | None = None
) -> str:
    """Open a pull request for the run's changes, or push to the one that is open.

    Return what the agent is told.
    """
    title = " ".join(title.split())
    if len(title) > MAX_TITLE:
        raise UsageError(f"Keep the title to {MAX_TITLE} characters.")
    poster = await Poster.open(context, repository, TOOL)
    workbench = context.workbench
    assert workbench
    work = await workbench.work_in(repository)
    proposal = PullRequestProposal(poster, workbench.store, work, check)
    is_new = work.topic.pull is None
    try:
        base_commit = await proposal.bring_up_to_date()
        result = await proposal.publish(title, body, base_commit)
    except (ForgeError, GitError) as error:
        if not await _is_all_pushed(work):
            raise
        location = work.topic.url or f"The branch {work.topic.branch}"
        raise GoferError(
            f"{PUSHED}: {location} has the change. {error} Ask again to finish."
        ) from None

    if context.retry_key and is_new:
        # The count gives this work's next pull request in the repository another branch.
        context.retry_key.pull_requests[repository.key] += 1
    result = f"{result} {describe_left_out(work.left_out)}".strip()
    workbench.published[repository.folder_in(context.settings.workspace)] = str(work.topic.url)
    if not workbench.store.conversation:  # Only a conversation has a card to show the address.
        context.span.notice(f"The pull request is {work.topic.url}")
    # This merge is only a trial, to learn whether the pull request conflicts with its base.
    _, conflicts = await work.git.merge(work.topic.parents[0], base_commit)
    if conflicts:
        conflict_warning = (
            f"The pull request conflicts with {work.topic.base} in {listed(conflicts, 200)}."
        )
        context.span.notice(f"{conflict_warning} Ask Gofer to merge {work.topic.base} into it.")
        return (
            f"{result} {conflict_warning} "
            f"To resolve the conflicts, first call merge_branch to merge {work.topic.base}."
        )
    return result


async def _is_all_pushed(work: TopicWork) -> bool:
    """Return whether the forge has the whole change, with no merge left to commit."""
    if not work.topic.is_pushed or await work.has_unpushed_work():
        return False
    return not work.topic.is_merging


@dataclass(frozen=True)
class PullRequestProposal:
    """Takes the work in one checkout to its pull request."""

    poster: Poster
    store: CheckoutStore
    work: TopicWork
    check: PushCheck | None = None

    async def bring_up_to_date(self) -> str:
        """Catch up with the work's pull request, branch and base. Return the base's commit."""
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
        if topic.is_pushed or topic.approved:
            await self._catch_up_with_branch()
        base = await work.find_base()
        await self.store.save(work)
        return base

    async def _continue_earlier_try(self) -> None:
        """Take over the branch and the pull request of an earlier try at the same work.

        Only work with a retry key, such as a pipeline's task, can have an earlier try.
        """
        key = self.poster.context.retry_key
        work = self.work
        topic = work.topic
        if key is None or topic.is_pushed:
            return
        topic.branch = key.next_branch(work.source.key)
        await self._catch_up_with_branch()
        url = await self._open_pull_request_url() if topic.is_pushed else None
        if url:
            self._note_pull_request(url)

    async def _catch_up_with_branch(self) -> None:
        """Take in what has been pushed to the work's branch, with a notice if that conflicts."""
        conflict = await self.work.catch_up()
        if conflict:
            self.poster.context.span.notice(conflict)

    async def _open_pull_request_url(self) -> str | None:
        """Return the address of the open pull request for this work's branch, if there is one."""
        for pull in await self.poster.forge.pulls():
            if pull.head == self.work.topic.branch and not pull.is_from_fork:
                return pull.url
        return None

    def _note_pull_request(self, url: str) -> None:
        """Note that the work's pull request is open at `url`, which uses up its approval."""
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

    async def publish(self, title: str, notes: str, base_commit: str) -> str:
        """Commit the work, get approval, push, and open or update the pull request.

        Return what the agent is told.
        """
        topic = self.work.topic
        push = await prepare_push(
            self.poster.context,
            self.store,
            self.work,
            title=title,
            notes=notes,
            base_commit=base_commit,
            check=self.check,
        )
        if topic.pull:
            result = await self._update_pull_request(topic.pull, push)
            return f"{result} {push.formatting}".strip()
        # An earlier try may have been approved and pushed, and failed only at opening the pull
        # request. It needs no second approval, unless there is a new commit.
        has_new_commit = bool(push.message)
        if has_new_commit or not topic.approved:
            await self._approve_and_push_new(push, title, notes)
        url = await finish_even_if_cancelled(self.finish())
        if self.store.conversation:
            with suppress(GoferError):  # A job that is left over only posts the address again.
                await self.poster.context.database.write(self._delete_opening_jobs)
        lint = f"{push.tests.lint_summary}." if push.tests.lint else ""
        proof = f"It {push.proof.verdict_in_words}." if push.proof else ""
        sentences = (f"Opened {url} as a draft. {push.tests}.", lint, proof, push.formatting)
        return " ".join(filter(None, sentences))

    async def _approve_and_push_new(self, push: PreparedPush, title: str, notes: str) -> None:
        """Write a new pull request's text, get it approved, store it, and push the branch.

        The commit's message stands in for an empty `title` or empty `notes`, and for a title that
        claims that the tests pass.
        """
        context = self.poster.context
        work = self.work
        topic = work.topic
        message = push.message or await self._last_commit_message()
        subject, _, reason = message.partition("\n")
        notes = notes.strip() or without_trailers(reason) or subject
        body = await write_description(context, work, notes, push.tests_section)
        if not title or claims_passing(title):
            title = subject
        title = screened(context, title)

        summary = (
            f"Open a draft pull request in {work.source.name}, into {topic.base}: "
            f"{shorten(title, 70)}. Tests {push.tests.status}"
        )
        if push.proof:
            summary += f". It {push.proof.verdict_in_words}"
        await self._ask_approval(summary, f"Title: {title}\n\n{body}", push)
        await self._leave_opening_job()
        topic.approved = [title, body]
        topic.approved_proof = (
            PROOF_JSON.dump_python(push.proof, mode="json") if push.proof else None
        )
        await self.store.save(work)
        await finish_even_if_cancelled(self._push(push.commit))

    async def finish(self) -> str:
        """Open the approved pull request unless the forge has it already. Return its address."""
        forge = self.poster.forge
        topic = self.work.topic
        assert topic.approved and topic.base
        title, body = topic.approved
        base = topic.base

        receipt = await self.poster.send_once(
            self._open_pull_request_url, lambda: forge.post_pull(topic.branch, base, title, body)
        )
        url = str(receipt.url)
        self._note_pull_request(url)
        if topic.pull and topic.approved_proof:
            proof = PROOF_JSON.validate_python(topic.approved_proof)
            await post_own_proof(self.poster, proof, topic.pull, topic.parents[0])
        topic.approved_proof = None
        await self.store.save(self.work)
        return url

    async def _update_pull_request(self, number: int, push: PreparedPush) -> str:
        """Get approval, push to the open pull request, and renew its tests section."""
        forge = self.poster.forge
        topic = self.work.topic
        pull = await forge.issue(number, is_pull=True)
        if not push.message and push.tests_section in pull.body:
            # An earlier try may have failed to post the proof that was approved with this text.
            await post_own_proof(self.poster, push.proof, number, push.commit)
            return f"{topic.url} has all of this already."
        action = "Add a commit to" if push.message else "Update the test results in"
        summary = f"{action} {self.work.source.name}{pull.reference}"
        await self._ask_approval(summary, f"Title: {pull.title}\n\n{push.tests_section}", push)

        if not (await forge.pull(number)).is_open:
            raise GoferError(
                f"{topic.url} was merged or closed meanwhile. Ask again for a new one."
            )

        async def send() -> str:
            await self._push(push.commit)
            # The description is read again, since people may have edited it during the approval.
            body = (await forge.issue(number, is_pull=True)).body
            await forge.describe_pull(number, with_tests_section(body, push.tests_section))
            return f"{topic.url} at {push.commit[:10]}"

        await finish_even_if_cancelled(self.poster.send_and_log(send))
        await post_own_proof(self.poster, push.proof, number, push.commit)
        tests = as_readers_see(push.tests_section)
        return f"Updated {topic.url}; update_pull_request changes its title and text. {tests}"

    async def _ask_approval(self, summary: str, text: str, push: PreparedPush) -> None:
        """Show the branches, the `text` to post and the diff. Raise Denied unless approved."""
        work = self.work
        topic = work.topic
        paragraphs = [f"From: {topic.branch}\nInto: {topic.base}\n{as_readers_see(text)}"]
        if push.proof:
            paragraphs.append(
                "\n".join(["The proof, as a comment and a status:", *push.proof.lines])
            )
        if push.message:
            paragraphs.append(f"Commit: {push.message}")
        if push.message and topic.is_pushed:
            files = await work.changes(topic.parents[0], push.commit, "-M")
            counts = [f"{one_line(file.path)} +{file.added} −{file.removed}" for file in files]
            paragraphs.append(f"New in this push: {shorten(', '.join(counts), 1000)}")
        if push.formatting:
            paragraphs.append(push.formatting)
        if work.left_out:
            paragraphs.append(describe_left_out(work.left_out))
        diff = await work.diff(topic.start, push.commit, most=MAX_PATCH_BYTES)
        paragraphs.append(diff.decode(errors="backslashreplace"))
        if push.changes_ci:
            summary = f"It changes CI. {summary}"
        detail = "\n\n".join(paragraphs)
        await authorize(self.poster.context, Action(TOOL, "outside"), summary, detail, "diff")

    async def _push(self, commit: str) -> None:
        """Push `commit` unless the work's branch has it, and make it the next commit's parent."""
        work = self.work
        topic = self.work.topic
        if topic.parents == [commit] and topic.is_pushed:
            return
        await work.origin.push(commit, topic.branch, await work.large_files(commit))
        was_merging = topic.is_merging
        topic.parents = [commit]
        topic.is_pushed = True
        topic.conflicts = []
        await self.store.save(work)
        await work.follow_parents()
        if was_merging:  # Undo then goes back no further than the merge that was pushed.
            work.undo_state = await work.current_state()

    async def _last_commit_message(self) -> str:
        log = await self.work.git.git("log", "-1", "--format=%B", self.work.topic.parents[0])
        return log.text
