"""A branch's protection on Gitea, as far as the token may read it."""

import fnmatch
import re
from dataclasses import replace
from urllib.parse import quote

from subagents.forges.client import Client
from subagents.forges.facts import ForgeError, Protection
from subagents.forges.rest import Json, unless_refused

_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


async def read_protection(client: Client, repository_path: str, branch: str) -> Protection | None:
    """Return None if the branch is unprotected."""
    try:
        about = await client.one(f"{repository_path}/branches/{quote(branch, safe='')}", dict)
    except ForgeError as error:
        if error.status != 404:
            raise
        return None  # The branch was deleted, and Gitea calls no merge into it possible.
    if not about.get("protected"):
        return None
    protection = Protection(
        approvals=about.get("required_approvals", 0),
        checks=_required_checks(about),
        counts_stale_approvals=None,
        allows_behind=None,
    )
    # Gitea names the rule, and shows it, only to an admin of the repository.
    name = about.get("effective_branch_protection_name")
    if not name:
        return protection
    rules = await unless_refused(client.one(f"{repository_path}/branch_protections", list))
    for rule in rules or ():
        if rule["rule_name"] == name:
            return replace(
                protection,
                counts_stale_approvals=not rule.get("ignore_stale_approvals"),
                allows_behind=not rule.get("block_on_outdated_branch"),
            )
    return protection


def _required_checks(branch: Json) -> dict[str, str]:
    if not branch.get("enable_status_check"):
        return {}
    globs = branch.get("status_check_contexts")
    if not globs:
        return {"a check": ".*"}
    return {glob: _pattern_of(glob) for glob in globs}


def _pattern_of(glob: str) -> str:
    """Translate one of Gitea's globs, which also have `{this,that}`, to a regular expression."""
    found = _ALTERNATIVES.search(glob)
    if not found:
        return fnmatch.translate(glob)
    before = glob[: found.start()]
    after = glob[found.end() :]
    return "|".join(_pattern_of(before + choice + after) for choice in found[1].split(","))
