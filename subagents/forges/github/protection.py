"""A branch's classic protection and its rulesets on GitHub, as far as the token may read them.

Only an admin's token reads how many approvals classic protection requires. No token reads whether
code owners have approved. A pull request's `merge_state` answers for both.
"""

import re
from urllib.parse import quote

from subagents.base.concurrency import together
from subagents.forges.client import Client, Json, unless_refused
from subagents.forges.facts import Protection


async def read_protection(client: Client, repository_path: str, branch: str) -> Protection | None:
    """Return what a merge into `branch` requires, or None if it is unprotected.

    Where its classic protection and its rulesets differ, the strictest holds.
    """
    name = quote(branch, safe="")
    classic, rules = await together(
        _fetch_classic(client, f"{repository_path}/branches/{name}"),
        unless_refused(client.get_all(f"{repository_path}/rules/branches/{name}", _read_rule)),
    )
    parts = list(rules or ())
    if classic:
        parts.append(classic)
    if not parts:
        return None
    return Protection(
        approvals=max(part.approvals for part in parts),
        counts_stale_approvals=all(part.counts_stale_approvals for part in parts),
        checks={check: pattern for part in parts for check, pattern in part.checks.items()},
    )


async def _fetch_classic(client: Client, path: str) -> Protection | None:
    """Return the classic protection of the branch at `path`, or None if it has none.

    A token that may not read the full protection gets the branch's summary of it. A branch that
    cannot be read at all counts as protected, with no known requirement.
    """
    branch = await unless_refused(client.get_one(path, dict))
    if branch is None:
        return Protection()
    if not branch.get("protected"):
        return None
    summary = branch.get("protection") or {}
    full_protection = None
    if summary.get("enabled"):
        full_protection = await unless_refused(client.get_one(f"{path}/protection", _read_classic))
    return full_protection or _read_classic(summary)


def _read_classic(protection: Json) -> Protection:
    """Convert the API's JSON for a branch's classic protection, or for its summary."""
    reviews = protection.get("required_pull_request_reviews") or {}
    checks = protection.get("required_status_checks") or {}
    names = () if checks.get("enforcement_level") == "off" else checks.get("contexts", ())
    return Protection(
        approvals=reviews.get("required_approving_review_count", 0),
        counts_stale_approvals=not reviews.get("dismiss_stale_reviews"),
        checks={name: re.escape(name) for name in names},
    )


def _read_rule(rule: Json) -> Protection:
    """Convert the API's JSON for one rule of a ruleset."""
    parameters = rule.get("parameters") or {}
    names = [check["context"] for check in parameters.get("required_status_checks", ())]
    return Protection(
        approvals=parameters.get("required_approving_review_count", 0),
        counts_stale_approvals=not parameters.get("dismiss_stale_reviews_on_push"),
        checks={name: re.escape(name) for name in names},
    )
