"""The job that does what a push or a comment calls for, and answers on the forge."""

from dataclasses import dataclass, replace
from datetime import timedelta

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from subagents.automation.comments import CommentTask
from subagents.automation.contexts import confined_to, with_standing_consent
from subagents.base.errors import NO_WAY_ROUND, GitError, GoferError
from subagents.base.text import count, one_line
from subagents.checkouts.repo_settings import settings_of
from subagents.conversations.message import Answer, ButtonCall, Message
from subagents.conversations.turn_job import (
    RecoveredAnswer,
    add_result_to_conversation,
    keep_card_memo,
    start_turn,
    stored_answer,
)
from subagents.core.outcome import Outcome
from subagents.engine import Context
from subagents.errands.code_review import ERRAND as REVIEW
from subagents.errands.code_review import Review, ReviewRequest
from subagents.forges.facts import ForgeError
from subagents.forges.hosts import pull_reference
from subagents.forges.pages import reference_at
from subagents.git.repository import Repository
from subagents.inputs.material import Material
from subagents.jobs.front_end import OwnerNotServed
from subagents.jobs.job import Job, JobKind, TryAgainLater
from subagents.jobs.records import JobRecord
from subagents.jobs.results import JobNotice
from subagents.settings.tool_names import POST_PROOF_TOOL
from subagents.team.rejections import PlacedClaim, keep_rejection
from subagents.testing.proof.report import ProofRequest, prove
from subagents.testing.search_job import ProofResult
from subagents.tools.forge import proofs, replies, reviews
from subagents.tools.forge.posting import Poster
from subagents.tools.forge.reading import describe_thread

TASK_JSON = TypeAdapter(CommentTask)

_ANSWERING_TOOLS = (reviews.TOOL, POST_PROOF_TOOL, replies.TOOL)
_REQUEST = """\
{text}

({author} wrote this in a comment on {subject}; read_issue shows what came before. Your answer is \
posted there as it is, so do not post it yourself.)"""
_RETRIED_FOR = timedelta(hours=1)
# An error may name a budget, a rule or a guarded file, so only the channel gets it.
_FAILED = "That did not work. The Discord channel that watches this repository has the reason."
# These would show the forge what is not on it: shared snapshots, and other services' data.
_DENIED_TO_THE_AGENT = ("radar", "mcp_*")
_INTERRUPTED = "Gofer went down during this request, so part of it may have been done. Ask again."


@dataclass(frozen=True)
class UnpostedReview:
    """A review for the channel, since Gofer may not write to the forge."""

    outcome: Outcome[Review]


async def _work(job: Job) -> object:
    """Do the job's task. The channel hears only of what the forge could not be told."""
    try:
        context = await job.owner_context()
    except OwnerNotServed as why:
        raise GoferError(f"This channel's watch cannot act: {why} Run /watch on again.") from None
    repository = context.scope.with_key(job.request["repository"])
    if repository is None:
        return None
    context = replace(confined_to(context, repository), approver=job.ask_approval)
    number = job.request["number"]
    asked = TASK_JSON.validate_python(job.request) if "comment" in job.request else None
    if asked:
        reference = reference_at(asked.comment.url, number)
    else:
        reference = await pull_reference(repository, number, context.settings)
    task = _ForgeTask(job, context, repository, number, repository.name + reference)
    try:
        if asked:
            return await task.answer(asked)
        return await job.unless_stopped(task.follow_push())
    except GoferError as error:
        if _is_worth_retrying(job, error):
            raise TryAgainLater(str(error)) from None
        return task.notice_of(str(error))


def _is_worth_retrying(job: Job, error: GoferError) -> bool:
    """Return whether a forge or a remote is down, and has not been for long."""
    is_down = isinstance(error, GitError) or (isinstance(error, ForgeError) and not error.status)
    now = job.front_end.now()
    return is_down and now - (job.report.delayed_since or now) < _RETRIED_FOR


@dataclass(frozen=True)
class _ForgeTask:
    """The work for one issue or pull request."""

    job: Job
    context: Context
    repository: Repository
    number: int
    # The repository and the number, as in `api#3`.
    subject: str

    def notice_of(self, error: str) -> JobNotice:
        reason = error.removesuffix(NO_WAY_ROUND)
        return JobNotice(f"⚠️ {self.subject}, {self.job.request['kind']}: {reason}")

    async def follow_push(self) -> object:
        """Review or prove the pull request, unless another push has come since."""
        forge = await self.context.engine.forges.of(self.repository)
        pull = await forge.pull(self.number)
        if not pull.is_open or pull.head_sha != self.job.request["sha"]:
            return None
        is_review = self.job.request["kind"] == "review"
        if settings_of(self.context.settings, self.repository).write:
            await (self._post_review() if is_review else self._post_proof())
            return None
        if is_review:
            return UnpostedReview(await self._review())
        return ProofResult(self.context, await prove(self.context, self._proof_request))

    async def answer(self, task: CommentTask) -> object:
        """Do what a comment asks, and reply to it. Return anything for the channel to see."""
        poster = await Poster.open(self.context, self.repository, replies.TOOL)
        is_begun = "conversation" in self.job.request
        if not is_begun and await replies.find_reply(poster, self.number, task.comment):
            return None
        answer = None
        failure = None
        text = None
        try:
            if task.kind == "request":
                answer = await self._take_turn(task)
                text = _as_reply(answer)
                failure = answer.error or answer.failed_push
            elif task.kind == "reject":
                text = await self._reject(task)
            else:
                text = await self.job.unless_stopped(self._obey(task))
        except GoferError as error:
            if _is_worth_retrying(self.job, error):
                raise
            failure = str(error)
        text = "\n\n".join(filter(None, (text, failure and _FAILED)))
        if text:
            async with (await self._consenting()).step("reply") as step:
                await replies.reply_to(step, self.repository, self.number, task.comment, text)
        if not (answer and (answer.cards or answer.files)):
            return self.notice_of(failure) if failure else None
        key = self.job.request["conversation"]
        memo_id = await keep_card_memo(self.context, key, answer.cards, answer.checkpoint)
        return RecoveredAnswer(answer, memo_id)

    async def _obey(self, task: CommentTask) -> str | None:
        """Post a review or a proof. Return what is left to say, if that post is not enough."""
        forge = await self.context.engine.forges.of(self.repository)
        if not (await forge.issue(self.number, is_pull=task.comment.is_on_pull)).is_pull:
            return f"#{self.number} is an issue. Ask for that on a pull request."
        return await (self._post_review() if task.kind == "review" else self._post_proof())

    async def _review(self) -> Outcome[Review]:
        request = ReviewRequest(repo=self.repository.name, changes=f"#{self.number}")
        return await REVIEW.run(self.context, request)

    async def _post_review(self) -> str | None:
        outcome = await self._review()
        draft = reviews.review_draft(outcome.result)
        async with (await self._consenting()).step(reviews.TOOL) as step:
            receipt = await reviews.post_review(step, draft)
        if receipt.is_new:
            return None
        unread = f"Not read: {draft.unread}." if draft.unread else ""
        said = str(receipt) if draft.findings else f"No findings in {draft.sha[:10]}, by a model."
        return " ".join(filter(None, [said, unread, *outcome.notices]))

    @property
    def _proof_request(self) -> ProofRequest:
        return ProofRequest(repo=self.repository.name, changes=f"#{self.number}")

    async def _post_proof(self) -> str:
        proof = (await prove(self.context, self._proof_request)).result
        async with (await self._consenting()).step(POST_PROOF_TOOL) as step:
            receipt = await proofs.post_proof(step, proof)
        return f"It {proof.verdict_in_words}. [The proof]({receipt.url}) has the facts."

    async def _reject(self, task: CommentTask) -> str:
        thread = task.comment.thread
        assert thread
        code = thread.hunk.rstrip("\n").rpartition("\n")[2][1:]
        claim = PlacedClaim.of(self.context, thread.path, code, task.severity, task.text)
        note = await keep_rejection(self.context, self.repository, claim, task.comment.author)
        return (
            "Noted: Gofer will not make this finding again in this repository. "
            f"In Discord, `/memory delete {note.id}` takes that back."
        )

    async def _take_turn(self, task: CommentTask) -> Answer:
        """Have the agent answer a request. After a crash, only report what came of it."""
        job = self.job
        if "conversation" in job.request:
            answer = stored_answer(job)
            if answer is None or answer.status == "stopped":
                raise GoferError(_INTERRUPTED)
            return answer
        if not task.text:
            return Answer(status="success", text="After the mention, write what you need.")
        author = one_line(task.comment.author)
        thread = task.comment.thread
        attachments = []
        if thread:
            place = await describe_thread(self.context, self.repository, self.number, thread)
            attachments.append(Material("the comment's place", place))
        text = _REQUEST.format(text=task.text, author=author, subject=self.subject)
        context = replace(
            self.context,
            caller=replace(self.context.caller, name=author),
            permissions=self.context.permissions.narrowed(deny=_DENIED_TO_THE_AGENT),
        )
        # Someone's checkout may have uncommitted work, so the agent gets one of Gofer's own.
        is_someones = not self.repository.layout.bare
        call = ButtonCall("work_on", {"repo": self.repository.name}) if is_someones else None
        # This is stored before the agent can act, so that a crash never repeats the request.
        await job.checkpoint(conversation=job.id)
        message = Message(text, tuple(attachments), call=call)
        return await start_turn(job, context, job.id, message).answer()

    async def _consenting(self) -> Context:
        return await with_standing_consent(self.context, _ANSWERING_TOOLS)


def _as_reply(answer: Answer) -> str:
    """Return an agent's answer with the facts that its readers on the forge cannot see."""
    parts = [answer.text, *answer.notices]
    if answer.declined or answer.unapproved:
        parts.append("Something that it needed was not approved in Discord.")
    for card in answer.cards:
        if card.has_unpushed or not card.url:
            parts.append(
                f"The change to {count(len(card.files), 'file')} is not pushed. {card.tests}."
            )
    return "\n\n".join(filter(None, [*parts, *answer.pull_requests]))


def _on_done(session: Session, job: JobRecord) -> None:
    add_result_to_conversation(session, job, user_id=None)


FORGE_TASK = JobKind("forge-task", _work, on_done=_on_done)
