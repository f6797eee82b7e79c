"""Leaves out the findings that a maintainer has rejected before."""

from subagents.base.text import count
from subagents.engine import Context
from subagents.errands.code_review.findings import SEVERITIES, Finding
from subagents.inputs.diffs.source import DiffSource


async def without_rejected(
    context: Context, source: DiffSource, findings: list[Finding]
) -> list[Finding]:
    """Return the findings that no note rejects. A notice counts the others."""
    if not (findings and source.repository and context.database.exists):
        return findings
    await context.database.load()
    from subagents.team.notes import has_rejections, renew_notes
    from subagents.team.rejections import PlacedClaim, rejections_in

    if not await has_rejections(context):
        return findings
    rejections = await rejections_in(context, source.repository)
    texts = await source.read_files(sorted({finding.path for finding in findings}))
    kept = []
    used = set()
    for finding in findings:
        code = "".join(texts.get(finding.path, "").split("\n")[finding.line - 1 : finding.line])
        claim = PlacedClaim.of(context, finding.path, code, finding.severity, finding.message)
        milder = SEVERITIES[SEVERITIES.index(finding.severity) + 1 :]
        notes = {
            note
            for note, rejected in rejections.items()
            if claim.repeats(rejected, is_graver=rejected.severity in milder)
        }
        used |= notes
        if not notes:
            kept.append(finding)
    if used:
        await renew_notes(context, used)
        left_out = count(len(findings) - len(kept), "finding")
        context.span.notice(f"Left out {left_out} that a maintainer rejected. /memory lists why.")
    return kept
