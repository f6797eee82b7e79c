"""Posting a proof on its pull request, as one commit status and one comment to edit."""

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import fenced, shorten
from subagents.engine import Context
from subagents.forges.facts import PROOF_STATUS, Comment, CommitStatus, Issue, StatusState
from subagents.inputs.selection.names import find_named
from subagents.settings.tool_names import POST_PROOF_TOOL
from subagents.testing.proof.result import Proof
from subagents.tools.forge.posting import Poster, Receipt, mark_of, screened, signature

_MARK = mark_of("proof")
# GitHub refuses a longer one, or one with a character that takes four bytes.
_LONGEST_DESCRIPTION = 140


async def post_proof(context: Context, proof: Proof) -> Receipt:
    """Post a pull request's proof once that is approved, unless it has been pushed to since."""
    if not (proof.pull and proof.commit):
        raise UsageError("Only a pull request's proof can be posted. Name one, as in '#12'.")
    [repository] = find_named(context.scope.repositories, proof.repo)
    post = ProofPost(await Poster.open(context, repository, POST_PROOF_TOOL), proof)
    await post.require_current()
    summary = f"Post the proof of {proof.subject}"
    text = f"{post.body}\n\nStatus {PROOF_STATUS}: {post.state}"

    async def send_if_current() -> str:
        await post.require_current()
        return await post.send()

    return await post.poster.post(summary, text, post.find_posted, send_if_current)


class ProofPost:
    """The status and the comment for one proof of a pull request."""

    def __init__(self, poster: Poster, proof: Proof) -> None:
        assert proof.pull and proof.commit
        self.poster = poster
        self._number = proof.pull
        self._commit = proof.commit
        context = poster.context
        facts = fenced("\n".join(proof.lines), "text")
        commits = f"at {proof.commit[:10]}, merged onto {proof.base_commit[:10]}"
        text = f"**This pull request {proof.verdict_in_words}** {commits}.\n\n{facts}"
        self._text = screened(context, text)
        self.body = f"{self._text}\n\n{signature(context)}\n\n{_MARK}"
        self.state: StatusState = "success" if proof.is_success else "failure"
        if proof.verdict == "unknown":
            self.state = "error"
        self._description = shorten(proof.summary, _LONGEST_DESCRIPTION)

    async def require_current(self) -> None:
        """Raise GoferError if the pull request's last commit is not the one that was tested."""
        pull = await self.poster.forge.pull(self._number)
        if pull.head_sha != self._commit:
            raise GoferError(f"{pull.reference} has been pushed to since. Prove it again.")

    async def find_posted(self) -> str | None:
        """Return the comment's address, if both it and the status say this already."""
        comment = await self._own_comment(await self.poster.forge.issue(self._number, is_pull=True))
        if not (comment and comment.body.replace("\r\n", "\n").startswith(self._text)):
            return None
        checks = await self.poster.forge.all_checks(self._commit)
        has_status = any(
            (PROOF_STATUS, self._description) == (each.name, each.report) for each in checks
        )
        return comment.url if has_status else None

    async def send(self) -> str:
        """Write or rewrite the comment, then set the status. Return the comment's address."""
        forge = self.poster.forge
        opening = await forge.issue(self._number, is_pull=True)
        comment = await self._own_comment(opening)
        if comment:
            await forge.edit_comment(opening, comment.id, self.body)
        url = comment.url if comment else await forge.post_comment(opening, self.body)
        status = CommitStatus(PROOF_STATUS, self.state, self._description, url)
        why_not = await forge.set_status(self._commit, status)
        if why_not:
            self.poster.context.span.notice(f"The proof has no status, because {why_not}.")
        return url

    async def _own_comment(self, opening: Issue) -> Comment | None:
        comments = await self.poster.forge.comments(opening)
        url = (await self.poster.marks_in(comments)).get(_MARK)
        return next((comment for comment in comments if comment.url == url), None)
