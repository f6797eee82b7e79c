"""The proof that each of Gofer's own pull requests carries."""

from dataclasses import replace

from subagents.base.errors import GoferError
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.repo_settings import settings_of
from subagents.checkouts.topic import TopicWork
from subagents.engine import Context
from subagents.git.queries import list_tree
from subagents.permissions import Action
from subagents.settings.tool_names import POST_PROOF_TOOL
from subagents.testing.paths import is_test_path
from subagents.testing.proof.report import TOOL as PROVE_TOOL
from subagents.testing.proof.report import prove_work
from subagents.testing.proof.result import Proof
from subagents.testing.runs import last_test_run
from subagents.tools.forge.posting import Poster
from subagents.tools.forge.proofs import ProofPost


async def prove_if_allowed(context: Context, work: TopicWork, tree: str, base: str) -> Proof | None:
    """Prove the work's `tree` on the commit `base`. Return None if that would need an approval.

    None is needed once the tests have been run on these very files.
    """
    if (
        not settings_of(context.settings, work.source).test
        or await context.engine.sandbox.problem()
    ):
        return None
    permissions = context.permissions
    ruling = permissions.decide(Action("run_tests")).answer
    if ruling == "deny" or permissions.decide(Action(PROVE_TOOL)).answer == "deny":
        return None
    if ruling == "ask":
        tests = await last_test_run(context, work, await work.tree_to_test())
        if tests.status == "not run":
            return None
    return await prove_work(context, work, tree, base)


async def tell_agent_of_missing_test(
    context: Context, store: CheckoutStore, work: TopicWork, proof: Proof
) -> None:
    """Raise GoferError, the first time that an agent would push work which no test proves."""
    topic = work.topic
    has_agent = bool(context.workbench and context.workbench.has_agent)
    if topic.was_told_of_missing_test or not (has_agent and proof.lacks_a_test):
        return
    if not any(map(is_test_path, await list_tree(work.git.git, topic.start, recursive=True))):
        return  # The project keeps no tests that one could be added to.
    topic.was_told_of_missing_test = True
    await store.save(work)
    raise GoferError(
        f"Nothing was pushed yet, and nobody was asked.\n{proof}\nAdd a test that fails without "
        "your change, and call open_pull_request again. If no test can show it, just call it "
        "again: the pull request will say that it is not proven."
    )


async def post_own_proof(poster: Poster, proof: Proof | None, number: int, commit: str) -> None:
    """Post the proof that was approved with a push. A failure is only a notice."""
    context = poster.context
    if proof is None or context.permissions.decide(Action(POST_PROOF_TOOL)).answer == "deny":
        return
    poster = replace(poster, tool=POST_PROOF_TOOL)
    post = ProofPost(poster, replace(proof, pull=number, commit=commit))
    try:
        await poster.send_once(post.find_posted, post.send)
    except GoferError as error:
        context.span.notice(f"The proof's status and comment were not posted. {error}")
