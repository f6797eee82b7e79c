"""A branch's protection on Gitea, as far as the token may read it."""

import fnmatch
import re
from dataclasses import replace
from urllib.parse import quote

from subagents.forges.client import Client, Json, unless_refused
from subagents.forges.facts import ForgeError, Protection

_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


async def read_protection(client: Client, repository_path: str, branch: str) -> Protection | None:
    """Return what a merge into `branch` requires, or None if it is unprotected."""
    try:
        branch_json = await client.get_one(
            f"{repository_path}/branches/{quote(branch, safe='')}", dict
        )
    except ForgeError as error:
        if error.status != 404:
            raise
        return None  # The branch was deleted, and Gitea calls no merge into it possible.
    if not branch_json.get("protected"):
        return None
    protection = Protection(
        approvals=branch_json.get("required_approvals", 0),
        checks=_required_checks(branch_json),
        counts_stale_approvals=None,
        allows_behind=None,
    )
    # Gitea names the rule, and shows it, only to an admin of the repository.
    name = branch_json.get("effective_branch_protection_name")
    if not name:
        return protection
    rules = await unless_refused(client.get_one(f"{repository_path}/branch_protections", list))
    for rule in rules or ():
        if rule["rule_name"] == name:
            return replace(
                protection,
                counts_stale_approvals=not rule.get("ignore_stale_approvals"),
                allows_behind=not rule.get("block_on_outdated_branch"),
            )
    return protection


def _required_checks(branch: Json) -> dict[str, str]:
    """Return a regular expression for each required check, keyed by the name to show."""
    if not branch.get("enable_status_check"):
        return {}
    globs = branch.get("status_check_contexts")
    if not globs:
        return {"a check": ".*"}
    return {glob: _glob_to_regex(glob) for glob in globs}


def _glob_to_regex(glob: str) -> str:
    """Translate one of Gitea's globs, which also have `{this,that}`, to a regular expression."""
    alternatives = _ALTERNATIVES.search(glob)
    if not alternatives:
        return fnmatch.translate(glob)
    before = glob[: alternatives.start()]
    after = glob[alternatives.end() :]
    return "|".join(
        _glob_to_regex(before + choice + after) for choice in alternatives[1].split(",")
    )
