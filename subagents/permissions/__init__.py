"""What a run may do: a profile, the operator's rules, and whatever each ancestor took away."""

from subagents.permissions.chain import PROFILES, Action, Decision, Effect, Permissions, Profile
from subagents.permissions.rules import tool_name

__all__ = ["PROFILES", "Action", "Decision", "Effect", "Permissions", "Profile", "tool_name"]
