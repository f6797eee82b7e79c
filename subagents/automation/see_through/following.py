"""Looking after a pull request at each poll, until it is merged, closed or needs a person."""

import logging
from dataclasses import replace
from datetime import timedelta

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
from subagents.automation.see_through.progress import (
    STATE_JSON,
    CannotGoOn,
    SeeThroughLimit,
    SeeThroughProgress,
    SeeThroughState,
)
from subagents.base.errors import NO_WAY_ROUND, GitError, GoferError
from subagents.base.text import count, listed
from subagents.engine import Context
from subagents.forges.facts import CommitCheck, ForgeError, PullRequest
from subagents.git.repository import Repository
from subagents.jobs.front_end import OwnerNotServed, ServiceUnreachable
from subagents.jobs.job import Job
from subagents.jobs.results import JobNotice
from subagents.jobs.runner import job_runner
from subagents.settings.tool_names import POST_PROOF_TOOL
from subagents.team.pulls.boards import boards_in
from subagents.testing.proof.report import ProofRequest, prove
from subagents.tools.forge import pulls, replies, updates
from subagents.tools.forge.posting import Poster
from subagents.tools.forge.proofs import post_proof

log = logging.getLogger(__name__)

_GRANTED_TOOLS = (
    *("edit_file", "write_file", "bash", "run_tests"),
    *(pulls.TOOL, updates.TOOL, replies.TOOL, POST_PROOF_TOOL),
)
# A forge or a remote that fails this many looks in a row is not just down for a moment.
_MOST_FAILED_LOOKS = 30
# Some CI leaves drafts alone, so a check is not awaited for longer than this.
_WAIT_FOR_CHECKS_TO_BEGIN = timedelta(minutes=15)
_LONGEST_LIST = 200
_MOST_IDLE_DAYS = 36500


class Follower:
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
        stored = STATE_JSON.dump_python(self.state, mode="json")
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
        state.check_names = sorted({*state.check_names, *(check.name for check in checks)})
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
        state.last_active_at = self._job.front_end.now()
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
        if {check.name for check in checks} != set(state.check_names):
            return False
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
