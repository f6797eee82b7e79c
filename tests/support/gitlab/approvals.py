"""Approval rules, and how far a merge request has met them."""

from dataclasses import dataclass, field

from tests.support.gitlab.people import user_json, users_json
from tests.support.gitlab.records import new_id


@dataclass
class ApprovalRule:
    name: str
    required: int
    # With no approvers, anyone's approval counts.
    approvers: tuple = ()
    # The approvers are this group's members, and are not named one by one.
    group: str | None = None
    # With no branches, the rule is for every branch.
    branches: tuple = ()
    is_code_owner: bool = False
    id: int = field(default_factory=new_id)

    @property
    def type(self):
        if self.is_code_owner:
            return "code_owner"
        return "regular" if self.approvers else "any_approver"

    def json(self):
        groups = [{"id": self.id, "name": self.group, "full_path": f"acme/{self.group}"}]
        return {
            "id": self.id,
            "name": self.name,
            "rule_type": self.type,
            "approvals_required": self.required,
            "eligible_approvers": users_json(self.approvers),
            "users": [] if self.group else users_json(self.approvers),
            "groups": groups if self.group else [],
            "contains_hidden_groups": False,
        }

    def project_json(self):
        branches = [{"id": self.id, "name": name} for name in self.branches]
        scope = {"protected_branches": branches, "applies_to_all_protected_branches": False}
        return self.json() | scope


def rules_of(merge_request):
    """Return the rules in force. A merge request's own rule replaces the project's of its name."""
    if merge_request.project.gitlab.tier != "premium":
        return []
    rules = {
        rule.name: rule
        for rule in merge_request.project.approval_rules
        if not rule.branches or merge_request.target_branch in rule.branches
    }
    rules |= {rule.name: rule for rule in merge_request.own_rules}
    return list(rules.values())


def approvals_left(merge_request):
    """Return how many are missing. An approval for a named rule also counts as anyone's."""
    rules = rules_of(merge_request)
    of_named_people = sum(_left(merge_request, rule) for rule in rules if rule.approvers)
    of_anyone = sum(_left(merge_request, rule) for rule in rules if not rule.approvers)
    return max(of_named_people, of_anyone)


def approvals_json(merge_request):
    """`approved` means "by someone" in the Community Edition, and else "none is missing"."""
    approved_by = [{"user": user_json(name)} for name in merge_request.approved_by]
    approvals = {
        "user_has_approved": "gofer" in merge_request.approved_by,
        "approved": bool(approved_by),
        "approved_by": approved_by,
    }
    if merge_request.project.gitlab.tier == "community":
        return approvals
    left = approvals_left(merge_request)
    return approvals | {
        "approved": left == 0,
        "approvals_required": sum(rule.required for rule in rules_of(merge_request)),
        "approvals_left": left,
    }


def approval_state_json(merge_request):
    rules = [_rule_state_json(merge_request, rule) for rule in rules_of(merge_request)]
    is_overwritten = any(not rule.is_code_owner for rule in merge_request.own_rules)
    return {"approval_rules_overwritten": bool(rules) and is_overwritten, "rules": rules}


def _rule_state_json(merge_request, rule):
    return rule.json() | {
        "eligible_approvers": users_json(_eligible(merge_request, rule)),
        "code_owner": rule.is_code_owner,
        "approved_by": users_json(_counted(merge_request, rule)),
        "approved": _left(merge_request, rule) == 0,
    }


def _eligible(merge_request, rule):
    return [name for name in rule.approvers if name != merge_request.author]


def _counted(merge_request, rule):
    if not rule.approvers:
        return merge_request.approved_by
    return [name for name in merge_request.approved_by if name in _eligible(merge_request, rule)]


def _left(merge_request, rule):
    return max(0, rule.required - len(_counted(merge_request, rule)))
