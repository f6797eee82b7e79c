"""Making the work in a checkout ready to push: formatted, checked, proven and committed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from subagents.base.errors import NO_WAY_ROUND, Denied, UsageError
from subagents.base.text import listed
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.staging import describe_left_out
from subagents.checkouts.topic import TopicWork
from subagents.core.test_run import TestRun
from subagents.engine import Context
from subagents.permissions import Action
from subagents.testing.paths import is_ci_path
from subagents.testing.proof.result import Proof
from subagents.testing.runs import TestedTree
from subagents.tools.execution import authorize
from subagents.tools.forge.commits import commit_message_for, commit_to_push
from subagents.tools.forge.descriptions import tests_section
from subagents.tools.forge.own_proofs import prove_if_allowed, tell_agent_of_missing_test
from subagents.tools.formatting import format_work, needs_formatting

# A function that is given the work and the tree to push, and raises if that must not be pushed.
PushCheck = Callable[[TopicWork, str], Awaitable[None]]


@dataclass(frozen=True)
class PreparedPush:
    """A commit that is ready to be pushed, with what is to be said about it."""

    commit: str
    # Empty if the branch has this commit already, so that no new one was made.
    message: str
    tests: TestRun
    proof: Proof | None
    # The part of the description that reports the tests.
    tests_section: str
    changes_ci: bool
    # What the formatter did just before the commit, or why it did not.
    formatting: str


async def prepare_push(
    context: Context,
    store: CheckoutStore,
    work: TopicWork,
    *,
    title: str,
    notes: str,
    base_commit: str,
    check: PushCheck | None,
) -> PreparedPush:
    """Format, prove and commit the checkout's changed files, and look up their test result."""
    topic = work.topic
    formatting = await _format(context, work)
    tree = await work.snapshot()
    await work.require_resolved(tree)
    await _require_a_change(work, tree)
    await work.require_fit_to_push(tree)
    if check:
        await check(work, tree)
    tests = await TestedTree.of(context, work, tree).result()
    proof = await prove_if_allowed(context, work, tree, base_commit)
    if proof:
        await tell_agent_of_missing_test(context, store, work, proof)

    commit = topic.parents[0]
    message = ""
    if topic.is_merging or tree != await work.git.tree_of(commit):
        message = await commit_message_for(context, work, tree, title, notes)
        commit = await commit_to_push(context, work, tree, message)
    has_no_result = tests == TestRun("not run")
    # In a person's checkout the tests run with their uncommitted changes, which this commit
    # may leave out.
    if has_no_result and tree != await work.tree_to_test():
        tests = TestRun("not run", "the checkout has other files than this commit")
    elif has_no_result and proof:
        tests = TestRun("not run", "the agent ran none, so only the proof speaks for it")
    warnings = await _warn_of_ci_changes(context, work, tree)
    section = tests_section(context, tests, proof, commit, warnings)
    return PreparedPush(
        commit, message, tests, proof, section, changes_ci=bool(warnings), formatting=formatting
    )


async def _format(context: Context, work: TopicWork) -> str:
    """Format the edits that `run_tests` has not, and return what there is to say of it."""
    source = work.source
    if not await needs_formatting(context, work):
        return ""
    # A formatter can run the repository's own code, so it needs the same consent as the tests.
    script = replace(settings_of(context.settings, source), test=None, lint=None).script
    try:
        await authorize(context, Action("run_tests"), f"Format {source.name}", script)
    except Denied as denial:
        problem = f"Nothing was formatted. {str(denial).removesuffix(NO_WAY_ROUND)}"
        context.span.notice(problem)
        return problem
    return str(await format_work(context, work))


async def _require_a_change(work: TopicWork, tree: str) -> None:
    """Raise UsageError if a new pull request with `tree` would be empty."""
    topic = work.topic
    if topic.pull or tree != await work.git.tree_of(topic.start):
        return
    no_difference = f"Nothing in {work.source.name} differs from {topic.base}"
    if work.left_out:
        raise UsageError(f"{no_difference} that can be pushed. {describe_left_out(work.left_out)}")
    raise UsageError(f"{no_difference}.")


async def _warn_of_ci_changes(context: Context, work: TopicWork, tree: str) -> list[str]:
    """Return a warning if `tree` changes what CI runs, and add it to the run's notices."""
    changed = await work.changes(work.topic.start, tree)
    paths = [file.path for file in changed if is_ci_path(file.path)]
    if not paths:
        return []
    warning = f"This changes what CI runs, perhaps with its secrets: {listed(paths, 200)}."
    context.span.notice(warning)
    return [warning]
