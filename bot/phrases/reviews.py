"""The words that both front ends use for a review."""

from collections import Counter

from subagents.base.text import count
from subagents.errands.code_review import Review
from subagents.errands.code_review.findings import FindingProof, proof_of


def status_in_words(proof: FindingProof) -> str:
    return proof.status.replace("_", " ")


def verdict(review: Review) -> str:
    """Sum up a review: `3 findings: 1 high, 2 low`.

    The verdict never calls clean what was not read, or what holds a secret.
    """
    if review.unverified and not review.reviewed:
        words = f"Could not verify the model's {count(review.unverified, 'finding')}"
    elif not review.reviewed:
        words = "Not reviewed: no changed line to read"
    elif review.findings:
        severities = Counter(finding.severity for finding in review.findings)
        listed = ", ".join(f"{number} {severity}" for severity, number in severities.items())
        words = f"{count(len(review.findings), 'finding')}: {listed}"
        proofs = list(filter(None, map(proof_of, review.findings)))
        if proofs:
            words += f"; {sum(proof.status == 'reproduced' for proof in proofs)} reproduced"
    else:
        words = "No findings in the part that was read" if review.unread else "No findings"
    if review.style_notes:
        words += f"; {count(len(review.style_notes), 'style note')}"
    return f"{words}; check the secret warning" if review.warnings else words
