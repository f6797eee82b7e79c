"""The job that looks after a pull request until it is merged, closed or needs a person."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from subagents.admin.asking import ask_person
from subagents.admin.caps import money
from subagents.automation.contexts import confined_to
from subagents.automation.see_through.chores import (
    Chores,
    awaits_required_check,
    checks_of,
    failing_among,
    failing_on_base_too,
    open_remarks,
)
from subagents.automation.see_through.mending import MendingRound
from subagents.automation.see_through.progress import CannotGoOn, SeeThroughLimit, SeeThroughState
from subagents.base.errors import NO_WAY_ROUND, Denied, GitError, GoferError
from subagents.base.text import count, listed
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.patches import unpushed_patch
from subagents.core.approvals import ApprovalRequest
from subagents.core.events import FileProduced, Span
from subagents.engine import Context
from subagents.forges.facts import CommitCheck, ForgeError, PullRequest
from subagents.git.repository import Repository
from subagents.jobs.front_end import OwnerNotServed, ServiceUnreachable
from subagents.jobs.job import Job, JobKind
from subagents.jobs.records import unfinished_jobs
from subagents.jobs.results import JobNotice, ResultFollows
from subagents.jobs.runner import job_runner
from subagents.settings.tool_names import POST_PROOF_TOOL
from subagents.team.pulls.boards import boards_in
from subagents.testing.consent import require_testing
from subagents.testing.proof.report import ProofRequest, prove
from subagents.testing.runs import commands_for
from subagents.tools.forge import pulls, replies, updates
from subagents.tools.forge.descriptions import require_own_pull
from subagents.tools.forge.posting import Poster
from subagents.tools.forge.proofs import post_proof

log = logging.getLogger(__name__)

_KIND = "see-through"
_STATE_JSON = TypeAdapter(SeeThroughState)
_GRANTED_TOOLS = (
    *("edit_file", "write_file", "bash", "run_tests"),
    *(pulls.TOOL, updates.TOOL, replies.TOOL, POST_PROOF_TOOL),
)
_TERMS = """\
For up to {rounds} and {dollars}, and without asking again, Gofer will:
- edit files, run commands in its sandbox, and push to {branch}
- mend red checks, and merge {base} in when it conflicts
- address and answer the comments of people with write access
- post its proof, and mark it ready once it is proven

It stops if a failure is not its own, or if a change would touch CI's files or weaken a test. \
It never merges."""
# A forge or a remote that fails this many looks in a row is not just down for a moment.
_MOST_FAILED_LOOKS = 30
# Some CI leaves drafts alone, so a required check is not awaited for longer than this.
_WAIT_FOR_CHECKS_TO_BEGIN = timedelta(minutes=15)
_LONGEST_LIST = 200
_MOST_IDLE_DAYS = 36500


@dataclass(frozen=True)
class SeeThroughProgress:
    subject: str
    url: str
    state: SeeThroughState


async def see_through_request(repository: Repository, number: int) -> dict[str, Any]:
    """Return the request of a SEE_THROUGH job."""
    return {
        "repository": repository.key,
        "address": await repository.shared_key(),
        "number": number,
    }


def pulls_being_seen_through(session: Session) -> set[tuple[str, int]]:
    """Return the shared key of the repository, and the number, of each such pull request."""
    jobs = unfinished_jobs(session, kind=_KIND, state="working")
    approved = (job.request for job in jobs if "state" in job.request)
    return {(request["address"], request["number"]) for request in approved}


async def _work(job: Job) -> JobNotice:
    """Get the approval, unless a restart has come since. Then look at each poll, until the end."""
    if "state" not in job.request:
        if job.is_resumed:
            raise GoferError("Gofer went down before that was approved. Press the button again.")
        await _get_approval(job)
    follower = _Follower(job, _STATE_JSON.validate_python(job.request["state"]))
    ending = await job.unless_stopped(follower.follow()) or f"Stopped by {job.stopped_by}."
    # The status may be far up in the thread by now, where nobody would see the ending.
    await job.freeze_progress()
    if job.report.status:
        [pointer] = await job.recipient.render(ResultFollows())
        await job.recipient.edit(job.report.status, pointer)
        job.report.status = None
    state = follower.state
    used = f"It took {count(state.rounds, 'round')} and {money(state.dollars)}."
    text = f"⏹️ {follower.subject} is no longer seen through. {ending} {used}"
    return JobNotice(text, follower.url, await _hand_over_checkout(job))


async def _hand_over_checkout(job: Job) -> FileProduced | None:
    """Delete the job's checkout, and return the patch of any work in it that was not pushed."""
    patch = None
    with suppress(GoferError):  # The checkout then expires as any other does, with its patch saved.
        async with CheckoutStore(await job.owner_context(), job.id).borrowed() as store:
            for repository, row in await store.stored():
                work = store.load_work(repository, row)
                if work:
                    patch = await unpushed_patch(Span(_KIND), work, await work.snapshot())
                    await store.release(work)
    return patch if patch and patch.data else None


async def _get_approval(job: Job) -> None:
    """Check that the work is possible, ask for the one approval, and store its limits."""
    context = replace(await job.owner_context(), approver=job.ask_approval)
    settings = context.settings
    number = job.request["number"]
    repository = context.scope.with_key(job.request["repository"])
    assert repository
    subject = f"{repository.name}#{number}"

    async def require_free() -> None:
        taken = await context.database.read(pulls_being_seen_through)
        if (job.request["address"], number) in taken:
            raise GoferError(f"{subject} is being seen through already.")

    async with context.step("see_through") as step:
        await require_free()
        commands_for(settings, repository, None)
        await require_testing(step, "prove")
        poster = await Poster.open(step, repository, pulls.TOOL)
        pull = await require_own_pull(poster.forge, number)
        rounds = count(settings.see_through_rounds, "round")
        dollars = money(settings.see_through_budget)
        request = ApprovalRequest(
            tool="see_through",
            kind="call",
            summary=f"See {subject} through, for up to {rounds} and {dollars}",
            detail=_TERMS.format(rounds=rounds, dollars=dollars, branch=pull.head, base=pull.base),
            agent="Gofer",
            caller=context.caller,
            timeout=settings.approval_timeout,
        )
        if not (await ask_person(step, request)).allowed:
            raise Denied(f"That was not approved, so {subject} is not seen through.")
        await require_free()
    state = SeeThroughState(
        most_rounds=settings.see_through_rounds,
        most_dollars=settings.see_through_budget,
        last_active_at=job.front_end.now(),
    )
    stored = _STATE_JSON.dump_python(state, mode="json")
    await job.checkpoint(state=stored, subject=subject, url=pull.url)


class _Follower:
    """Looks at one pull request again and again, and does what it needs."""

    def __init__(self, job: Job, state: SeeThroughState) -> None:
        self.state = state
        self.subject: str = job.request["subject"]
        self.url: str = job.request["url"]
        self._job = job
        self._limit = SeeThroughLimit(state, job.engine.settings.assumed_price, self._save)

    async def follow(self) -> str:
        """Return why it has ended."""
        job = self._job
        progress = SeeThroughProgress(self.subject, self.url, self.state)
        await job.show_progress(lambda: progress, is_waiting=lambda: True)
        failed_looks = 0
        while True:
            try:
                await self._look()
                failed_looks = 0
            except (ForgeError, GitError, ServiceUnreachable) as error:
                log.warning("%s was not looked after. %s", self.subject, error)
                failed_looks += 1
                if failed_looks == _MOST_FAILED_LOOKS:
                    return str(error)
            except OwnerNotServed as reason:
                return f"It cannot go on, since {reason}"
            except GoferError as error:
                return str(error).removesuffix(NO_WAY_ROUND)
            if job.record.crashes:  # Crashes that are days apart are not this job's doing.
                job.record.crashes = 0
                await job.save(crashes=0)
            job.note_progress()
            await self._pause()

    async def _pause(self) -> None:
        await self._job.front_end.sleep(self._job.engine.settings.mirror_fetch_seconds)

    async def _save(self) -> None:
        stored = _STATE_JSON.dump_python(self.state, mode="json")
        await self._job.checkpoint(state=self._job.engine.redact.deep(stored))

    async def _look(self) -> None:
        """Make a round if the pull request needs one, or else mark it ready once it is proven."""
        job = self._job
        state = self.state
        context, repository = await self._context_now()
        poster = await Poster.open(context, repository, pulls.TOOL)
        pull = await poster.forge.pull(job.request["number"])
        if not pull.is_open:
            raise CannotGoOn("It is merged." if pull.is_merged else "It is closed.")
        checks = await checks_of(poster, pull.head_sha)
        chores = await self._chores(poster, pull, failing_among(checks))
        has_chores = chores.needs_a_change or chores.remarks or state.round_began_at
        is_at_limit = state.rounds >= state.most_rounds and not state.round_began_at
        if has_chores and not is_at_limit:
            await self._make_round(context, repository, pull, chores)
            return
        if not chores.needs_a_change and await self._is_due_to_be_ready(poster, pull, checks):
            await self._mark_ready(context, repository, pull)
        if has_chores:
            limit = count(state.most_rounds, "round")
            raise CannotGoOn(
                f"It has reached its limit of {limit}, and still has {_describe(chores)}."
            )
        idle_days = min(context.settings.checkout_days, _MOST_IDLE_DAYS)
        if job.front_end.now() - state.last_active_at > timedelta(days=idle_days):
            raise CannotGoOn(f"It has needed nothing for {idle_days:g} days.")

    async def _context_now(self) -> tuple[Context, Repository]:
        """Return the owner's context as it is now, with what was approved, and the repository."""
        job = self._job
        assert job.record.user_id
        context = await job.front_end.context_for(job.record.user_id, job.place)
        repository = context.scope.with_key(job.request["repository"])
        if repository is None:
            raise CannotGoOn("This channel no longer sees its repository.")
        context = replace(
            confined_to(context, repository),
            permissions=context.permissions.granting(_GRANTED_TOOLS),
            limits=(self._limit, *context.limits),
            approver=job.ask_approval,
        )
        return context, repository

    async def _chores(self, poster: Poster, pull: PullRequest, failing: list[str]) -> Chores:
        """Return what the pull request needs. Raise CannotGoOn at a failure that is not its own."""
        state = self.state
        repository = poster.repository
        remarks = await open_remarks(poster, pull.number)
        board = (await boards_in(poster.context.engine).refresh([repository]))[repository.key]
        trials = (each.trial for each in board.pulls if each.pull.head_sha == pull.head_sha)
        if any(trial.conflicts for trial in trials) or await self._prove(poster, pull):
            return Chores(has_conflict=True, remarks=remarks)  # The rest waits for the merge.
        if failing and not state.is_failing and await failing_on_base_too(poster, pull, failing):
            names = listed(failing, _LONGEST_LIST)
            raise CannotGoOn(f"The failure of {names} is not its own: {pull.base} has it too.")
        return Chores(failing_checks=failing, proof_text=state.proof_text, remarks=remarks)

    async def _prove(self, poster: Poster, pull: PullRequest) -> bool:
        """Post the proof of a new last commit. Return True if a conflict stands in the way."""
        state = self.state
        if state.proven_commit == pull.head_sha:
            return False
        request = ProofRequest(repo=poster.repository.name, changes=f"#{pull.number}")
        proof = (await prove(poster.context, request)).result
        if proof.commit != pull.head_sha:
            raise ForgeError("The forge has not caught up with the last push.")
        if proof.has_conflicts:
            return True
        async with poster.context.step(POST_PROOF_TOOL) as step:
            await post_proof(step, proof)
        if proof.verdict == "unknown":
            raise CannotGoOn(f"It could not be proven: {' '.join(proof.lines[:1])}")
        state.proven_commit = pull.head_sha
        state.is_proven = proof.is_success
        state.is_failing = proof.verdict == "failing"
        state.proof_text = "" if proof.is_success else str(proof)
        await self._save()
        return False

    async def _make_round(
        self, context: Context, repository: Repository, pull: PullRequest, chores: Chores
    ) -> None:
        state = self.state
        needs = _describe(chores)
        commit = await MendingRound(
            context=context,
            repository=repository,
            conversation=self._job.id,
            pull=pull,
            chores=chores,
            state=state,
            limit=self._limit,
            save=self._save,
        ).run()
        if commit:
            text = f"🔁 Round {state.rounds} on {self.subject} pushed {commit[:7]}, for {needs}."
            await self._tell(context, f"round {state.rounds}", text)
        else:
            state.rounds -= 1
        state.round_began_at = ""
        state.answers = {}
        state.last_active_at = self._job.front_end.now()
        await self._save()

    async def _is_due_to_be_ready(
        self, poster: Poster, pull: PullRequest, checks: list[CommitCheck]
    ) -> bool:
        """Return whether it is proven and its checks have passed, and it was never marked."""
        state = self.state
        if state.was_marked_ready or not state.is_proven:
            return False
        if any(check.state not in ("passing", None) for check in checks):
            return False
        if self._job.front_end.now() - state.last_active_at > _WAIT_FOR_CHECKS_TO_BEGIN:
            return True
        return not await awaits_required_check(poster, pull.base, checks)

    async def _mark_ready(
        self, context: Context, repository: Repository, pull: PullRequest
    ) -> None:
        update = updates.PullUpdate(title="", notes="", is_ready=True, reviewers=())
        async with context.step(updates.TOOL) as step:
            await updates.update_pull_request(step, repository, pull.number, update)
        text = f"✅ {self.subject} has its proof and no red check, so it is ready for review."
        await self._tell(context, "ready", text)
        self.state.was_marked_ready = True
        await self._save()

    async def _tell(self, context: Context, key: str, text: str) -> None:
        """Post a notice in the job's place. One with the same `key` is never posted again."""
        job = self._job
        notice = JobNotice(text, self.url)
        await job_runner(job.engine).send(f"{job.id} {key}", context.caller, job.place, notice)


def _describe(chores: Chores) -> str:
    needs = []
    if chores.has_conflict:
        needs.append("a conflict")
    if chores.failing_checks:
        needs.append(count(len(chores.failing_checks), "red check"))
    if chores.proof_text:
        needs.append("no proof")
    if chores.remarks:
        needs.append(count(len(chores.remarks), "comment"))
    return " and ".join(needs) or "what a restart cut short"


SEE_THROUGH = JobKind(_KIND, _work)
