"""Who has reviewed a merge request, and whose approval its rules still want."""

from fnmatch import fnmatchcase
from urllib.parse import quote

from subagents.base.concurrency import together
from subagents.forges.client import Json, parse_time, unless_refused
from subagents.forges.facts import Protection, PullRequest, ReviewVerdict, Stance
from subagents.forges.gitlab.project import Project, username_of

# A reviewer who has only commented has answered the request, and takes no stance.
_STANCES: dict[str, Stance] = {
    "unreviewed": "asked",
    "review_started": "asked",
    "unapproved": "asked",
    "requested_changes": "objects",
}


async def read_verdicts(project: Project, pull: PullRequest) -> list[ReviewVerdict]:
    """Return each person's stance, and a request for each approval rule that is not met."""
    client = project.client
    path = project.path_of(pull.number)
    reviewers, approvers, rules = await together(
        client.get_all(f"{path}/reviewers", lambda each: _read_reviewer(each, pull)),
        client.get_one(f"{path}/approvals", lambda reply: _read_approvers(reply, pull)),
        # The free tier has no approval rules.
        unless_refused(client.get_one(f"{path}/approval_state", _read_unmet_rules)),
    )
    # An approval stays when its reviewer asks for changes or is asked again, so it comes first.
    return [*approvers, *filter(None, reviewers), *(rules or ())]


async def read_protection(project: Project, branch: str) -> Protection:
    """Return what a merge into `branch` requires.

    Settings such as "Pipelines must succeed" hold for every branch, so none is unprotected. A merge
    request's own status answers for them.
    """
    rules = await unless_refused(project.client.get_all(f"{project.path}/approval_rules", dict))
    required = [
        rule["approvals_required"] for rule in rules or () if await _applies(project, rule, branch)
    ]
    # One person's approval counts for every rule that names them.
    return Protection(approvals=max(required, default=0), is_overridable=True)


async def _applies(project: Project, rule: Json, branch: str) -> bool:
    """Return whether a project's approval rule holds for every merge into `branch`."""
    if rule.get("rule_type") == "report_approver":  # It holds only if a scan finds something.
        return False
    if rule.get("applies_to_all_protected_branches"):
        path = f"{project.path}/repository/branches/{quote(branch, safe='')}"
        reading = project.client.get_one(path, lambda reply: reply["protected"])
        return bool(await unless_refused(reading))
    patterns = [protected["name"] for protected in rule.get("protected_branches") or ()]
    return not patterns or any(fnmatchcase(branch, pattern) for pattern in patterns)


def _read_reviewer(reviewer: Json, pull: PullRequest) -> ReviewVerdict | None:
    stance = _STANCES.get(reviewer["state"])
    if not stance:
        return None
    # An objection holds over later pushes, until its reviewer is asked again.
    sha = pull.head_sha if stance == "objects" else None
    asked_at = parse_time(reviewer["created_at"])
    return ReviewVerdict(username_of(reviewer["user"]), stance, sha, asked_at)


def _read_approvers(approvals: Json, pull: PullRequest) -> list[ReviewVerdict]:
    """Convert the approvals. None is stale, since GitLab removes those that no longer count."""
    return [
        ReviewVerdict(
            username_of(approval["user"]),
            "approves",
            pull.head_sha,
            parse_time(approval["approved_at"]) if approval.get("approved_at") else None,
        )
        for approval in approvals["approved_by"]
    ]


def _read_unmet_rules(state: Json) -> list[ReviewVerdict]:
    """Return each rule that wants more approvals as a team, of those who could give one."""
    requests = []
    for rule in state["rules"]:
        approvers = set(map(username_of, rule.get("approved_by") or ()))
        eligible = map(username_of, rule.get("eligible_approvers") or ())
        members = tuple(name for name in eligible if name not in approvers)
        if members and not rule["approved"]:
            requests.append(ReviewVerdict(f"rule/{rule['name']}", "asked", members=members))
    return requests
