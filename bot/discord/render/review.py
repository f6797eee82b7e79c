"""`/review`: what the change does, the verdict, each fault, and the style notes as spoilers."""

from bot.discord.messages.markup import code_block, plain
from bot.discord.messages.prose import prose
from bot.discord.render.cards import linked
from bot.phrases.reviews import status_in_words, verdict
from subagents.base.text import shorten
from subagents.errands.code_review import Review
from subagents.errands.code_review.findings import Finding, proof_of

_LONGEST_OUTPUT = 300
_ICONS = {"critical": "🔴", "high": "🟠", "medium": "🟡", "low": "⚪"}


def review_markup(review: Review) -> str:
    """Return a review's summary, verdict and findings, with its style notes as spoilers."""
    sections = [prose(review.summary), f"**{verdict(review)}**"]
    sections += [_finding_markup(review, finding) for finding in review.findings]
    if review.style_notes:
        lines = ["-# Style"]
        for note in review.style_notes:
            lines.append(f"-# {_place_link(review, note)} ||{plain(note.message, 300)}||")
        sections.append("\n".join(lines))
    return "\n\n".join(filter(None, sections))


def _finding_markup(review: Review, finding: Finding) -> str:
    heading = f"{_ICONS[finding.severity]} **{finding.severity}** · {_place_link(review, finding)}"
    proof = proof_of(finding)
    if proof:
        heading += f" · {status_in_words(proof)}"
    lines = [heading, prose(finding.message)]
    fix = prose(finding.suggestion)
    if fix:
        lines.append(f"Fix:\n{fix}" if fix.startswith("```") else f"Fix: {fix}")
    if proof and proof.status == "reproduced":
        lines.append(code_block(f"{proof.test}\n{shorten(proof.output, _LONGEST_OUTPUT)}"))
    elif proof:
        why_not = proof.output.partition("\n")[0]
        lines.append(f"-# {plain(why_not, _LONGEST_OUTPUT)}")
    return "\n".join(lines)


def _place_link(review: Review, finding: Finding) -> str:
    """Return a finding's `path:line`, as a link without a preview if the forge has the line."""
    url = review.link_to(finding)
    return linked(f"{plain(finding.path, 300)}:{finding.line}", f"<{url}>" if url else None)
