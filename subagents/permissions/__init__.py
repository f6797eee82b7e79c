"""What a run may do: a profile, the operator's rules, and whatever each ancestor took away."""

from subagents.permissions.chain import PROFILES, Action, Decision, Permissions
from subagents.permissions.rules import WRITING_TOOLS, tool_name

__all__ = ["PROFILES", "WRITING_TOOLS", "Action", "Decision", "Permissions", "tool_name"]
