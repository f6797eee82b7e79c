"""Permissions as a chain: a call gets the strictest answer of any link."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from subagents.base.errors import UsageError
from subagents.permissions.locations import Locations
from subagents.permissions.rules import EDITING_TOOLS, FROM_SERVER, Rule, parse_rule

if TYPE_CHECKING:
    from subagents.permissions.script import Script

Profile = Literal["open", "standard", "locked"]
# What a tool does: it only reads, it changes files here, or it acts on something outside.
Effect = Literal["reads", "writes", "outside"]
Ruling = Literal["allow", "ask", "deny"]

# Both tuples go from the most permissive to the strictest.
PROFILES: tuple[Profile, ...] = ("open", "standard", "locked")
RULINGS: tuple[Ruling, ...] = ("allow", "ask", "deny")


@dataclass(frozen=True)
class Action:
    """One call of a tool, as far as the permissions need to know it."""

    tool: str
    effect: Effect = "writes"
    # Relative to the workspace, with symlinks resolved.
    path: str | None = None
    command: str | None = None
    sandboxed: bool = True


@dataclass(frozen=True)
class Decision:
    """The ruling on an action, with a reason that can follow "because" in a sentence."""

    answer: Ruling
    reason: str = ""
    # The command is allowed because it reads, so it gets the files read only.
    only_reading: bool = False


@dataclass(frozen=True)
class Permissions:
    """One link in a chain of permissions: a profile and rules, within those of `parent`."""

    profile: Profile
    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    # The only tools that may be called; None is all of them.
    tools: tuple[Rule, ...] | None = None
    parent: Permissions | None = None
    # The last link's locations hold for the whole chain. They are never stored with a job, since
    # the process that runs the job has its own.
    locations: Locations = field(
        default_factory=Locations, compare=False, repr=False, metadata={"exclude": True}
    )

    def narrowed(
        self,
        profile: Profile | None = None,
        tools: Iterable[str] | None = None,
        deny: Iterable[str] = (),
    ) -> Permissions:
        """Return these permissions with one more link, which can only take things away.

        The stricter of `profile` and the present one holds. `tools` lists the only tools that may
        be called, where None sets no further limit, and `deny` has further deny rules.
        """
        return replace(
            self,
            profile=max(self.profile, profile or self.profile, key=PROFILES.index),
            tools=None if tools is None else parse_rules(tools),
            deny=parse_rules(deny),
            parent=self,
        )

    def granting(self, tools: Iterable[str]) -> Permissions:
        """Return these permissions once a person has approved all calls of `tools` in advance.

        What a rule denies or asks about, and what the profile forbids, stays so.
        """
        tools = tuple(tools)
        parent = self.parent.granting(tools) if self.parent else None
        return replace(self, allow=(*self.allow, *parse_rules(tools)), parent=parent)

    def within(self, other: Permissions) -> Permissions:
        """Return permissions that allow only what both these and `other` allow."""
        profile = max(self.profile, other.profile, key=PROFILES.index)
        parent = self.parent.within(other) if self.parent else other
        return replace(self, profile=profile, parent=parent)

    def includes(self, other: Permissions) -> bool:
        """Tell whether this chain surely allows all that `other` does.

        That is certain when every link of this chain is also a link of `other`.
        """
        own_links = {replace(link, parent=None) for link in self._links()}
        other_links = {replace(link, parent=None) for link in other._links()}
        return own_links <= other_links

    @property
    def key(self) -> str:
        """Return a text that is equal for equal permissions, for use in a cache key."""
        return repr(self)

    @property
    def read_guards(self) -> frozenset[Rule]:
        """Return the rules that deny, or ask about, reading some path."""
        return frozenset(rule for rule in self._path_guards() if rule.hides)

    @property
    def guards_paths(self) -> bool:
        """Tell whether any rule denies, or asks about, reading or writing some path."""
        return bool(self._path_guards())

    @property
    def command_guards(self) -> frozenset[Rule]:
        """Return the rules that deny, or ask about, some shell commands."""
        rules = (rule for link in self._links() for rule in (*link.deny, *link.ask))
        return frozenset(rule for rule in rules if rule.tool == "bash" and rule.pattern)

    def rule_against(self, command: str) -> Rule | None:
        """Return a rule that denies this very shell command, if there is one."""
        from subagents.permissions.script import parse_script

        rules = [rule for link in self._links() for rule in link.deny if rule.pattern]
        return _find_restricting_rule(rules, Action("bash"), parse_script(command), self.locations)

    def may_hide_below(self, folder: str) -> bool:
        """Tell whether a deny or ask rule about reading could apply to anything in `folder`."""
        patterns = (rule.pattern or "" for rule in self.read_guards)
        return any(self.locations.may_cover_below(pattern, folder) for pattern in patterns)

    def offers(self, tool: str, effect: Effect = "writes") -> bool:
        """Tell whether any call of `tool` can be allowed."""
        return not any(link._reason_to_refuse(tool, effect) for link in self._links())

    def may_offer_from(self, prefix: str) -> bool:
        """Tell whether any MCP tool whose name starts with `prefix` can be allowed."""
        for link in self._links():
            is_listed = link.tools is None or any(
                rule.may_cover_from(prefix) for rule in link.tools
            )
            is_denied = any(rule.covers_tool(f"{prefix}*") for rule in link.deny)
            if link.profile == "locked" or not is_listed or is_denied:
                return False
        return True

    @property
    def granted_from_servers(self) -> set[str]:
        """Return the names and globs of MCP tools that the allow rules and tool lists give."""
        rules = (rule for link in self._links() for rule in (*link.allow, *(link.tools or ())))
        return {rule.tool for rule in rules if rule.tool.startswith(FROM_SERVER)}

    def offers_agent(self, is_agents_name: Callable[[str], bool]) -> bool:
        """Tell whether the `task` tool may run the agent that `is_agents_name` recognises."""

        def is_among(rules: tuple[Rule, ...]) -> bool:
            return any(rule.covers_agent(is_agents_name) for rule in rules)

        return all(
            (link.tools is None or is_among(link.tools)) and not is_among(link.deny)
            for link in self._links()
        )

    def best_ruling(self, tool: str, effect: Effect) -> Ruling:
        """Return the most permissive ruling that any call of `tool` could get."""
        rulings = (link._own_best_ruling(tool, effect) for link in self._links())
        return max(rulings, key=RULINGS.index)

    def decide(self, action: Action) -> Decision:
        """Return the strictest decision that any link makes about `action`."""
        script = None
        if action.command is not None:
            from subagents.permissions.script import parse_script

            script = parse_script(action.command)
        decisions = [link._decide_alone(action, script, self.locations) for link in self._links()]
        strictest = max(decisions, key=lambda decision: RULINGS.index(decision.answer))
        # A reading command that only a rule like `bash(git diff)` lets through gets the files read
        # only, since one of its options could make it write.
        must_only_read = bool(script and script.is_for_reading) and any(
            link._allows_only_by_command_rule(action, decision)
            for link, decision in zip(self._links(), decisions, strict=True)
        )
        if must_only_read and not action.sandboxed and strictest.answer == "allow":
            return Decision("ask", "there is no sandbox here to hold it to reading")
        return replace(strictest, only_reading=must_only_read)

    def ruling_on_path(self, tool: str, path: str) -> Ruling:
        """Return the ruling of the path rules alone, ignoring the profile and the tool lists."""
        for link in self._links():
            if any(rule.guards_path(tool, path, self.locations) for rule in link.deny):
                return "deny"
        for link in self._links():
            if any(rule.guards_path(tool, path, self.locations) for rule in link.ask):
                return "ask"
        return "allow"

    def guard(self, tool: str) -> Callable[[str], bool]:
        """Return a quick test of whether a rule denies, or asks about, `tool` using a path."""
        rules = self._path_guards()
        if not rules:
            return lambda path: False
        return lambda path: any(rule.guards_path(tool, path, self.locations) for rule in rules)

    def _path_guards(self) -> set[Rule]:
        """Return the deny and ask rules of the whole chain that are about paths."""
        rules = (rule for link in self._links() for rule in (*link.deny, *link.ask))
        return {rule for rule in rules if rule.is_about_paths}

    def _allows_only_by_command_rule(self, action: Action, decision: Decision) -> bool:
        """Tell whether a command passed this link by a rule like `bash(git diff)`, not `bash`."""

        def covers_whole_tool(rules: tuple[Rule, ...]) -> bool:
            return any(rule.covers_tool(action.tool) for rule in rules)

        if self.tools is not None and not covers_whole_tool(self.tools):
            return True
        needed_allow_rule = self.profile != "open" and decision.answer == "allow"
        return needed_allow_rule and not covers_whole_tool(self.allow)

    def _links(self) -> Iterator[Permissions]:
        """Yield this link, and then each of its ancestors."""
        yield self
        if self.parent:
            yield from self.parent._links()

    def _reason_to_refuse(self, tool: str, effect: Effect) -> str | None:
        """Return why this link refuses every call of `tool`, or None if it does not."""
        if self.profile == "locked" and effect != "reads":
            return "the locked profile is view only"
        # A listed `bash(git diff)` offers the shell, for that command alone.
        is_listed = self.tools is None or any(
            rule.covers_tool(tool) or (rule.tool == tool and not rule.is_about_paths)
            for rule in self.tools
        )
        if not is_listed or any(rule.covers_tool(tool) for rule in self.deny):
            return f"{tool} is not among the tools allowed here"
        return None

    def _own_best_ruling(self, tool: str, effect: Effect) -> Ruling:
        """Return the most permissive ruling that this link alone gives any call of `tool`."""
        answer = self._decide_alone(Action(tool, effect), None, self.locations).answer
        same_kind = EDITING_TOOLS if tool in EDITING_TOOLS else (tool,)
        may_be_allowed_by_rule = answer == "ask" and any(
            rule.tool in same_kind for rule in self.allow
        )
        always_asks = any(rule.covers_tool(tool) for rule in self.ask)
        return "allow" if may_be_allowed_by_rule and not always_asks else answer

    def _decide_alone(
        self, action: Action, script: Script | None, locations: Locations
    ) -> Decision:
        """Return this link's own decision about `action`, ignoring its ancestors."""
        reason = self._reason_to_deny(action, script, locations)
        if reason:
            return Decision("deny", reason)
        reason = self._reason_to_ask_by_rule(action, script, locations)
        if reason:
            return Decision("ask", reason)
        is_allowed_by_profile = action.effect == "reads" or (
            self.profile == "open" and action.effect == "writes"
        )
        if is_allowed_by_profile:
            return Decision("allow")
        if not action.sandboxed:
            return Decision("ask", "there is no sandbox here")
        if action.effect == "outside" and not any(rule.names(action.tool) for rule in self.allow):
            return Decision("ask", "it reaches outside, and no rule allows that by name")
        if _is_allowed_by(self.allow, action, script):
            return Decision("allow")
        return Decision("ask", "the standard profile asks before writing or running anything")

    def _reason_to_deny(
        self, action: Action, script: Script | None, locations: Locations
    ) -> str | None:
        """Return why this link denies `action`, or None if it does not."""
        refusal = self._reason_to_refuse(action.tool, action.effect)
        if refusal:
            return refusal
        if script and self.tools is not None and not _is_allowed_by(self.tools, action, script):
            listed = ", ".join(str(rule) for rule in self.tools if rule.tool == "bash")
            return f"the only commands allowed here are {listed}"
        forbidding_rule = _find_restricting_rule(self.deny, action, script, locations)
        if forbidding_rule:
            return f"the rule {forbidding_rule} forbids it"
        if not action.sandboxed:
            for rule in self.deny:
                if rule.hides:
                    return f"with no sandbox, the shell cannot keep to the rule {rule}"
        if self.profile == "standard" and script and script.danger:
            return f"the standard profile never allows {script.danger}"
        return None

    def _reason_to_ask_by_rule(
        self, action: Action, script: Script | None, locations: Locations
    ) -> str | None:
        """Return why the rules call for a person's approval whatever the profile, if they do."""
        asking_rule = _find_restricting_rule(self.ask, action, script, locations)
        if asking_rule:
            return f"the rule {asking_rule} asks first"
        has_command_rules = any(rule.tool == "bash" for rule in (*self.deny, *self.ask))
        if script and script.is_obscure and has_command_rules:
            return "the rules cannot tell what this command would run"
        if not action.sandboxed and self._path_guards():
            return "with no sandbox, the rules about paths do not hold it"
        return None


def parse_rules(texts: Iterable[str]) -> tuple[Rule, ...]:
    """Parse a list of rules. Raise UsageError if one is malformed."""
    try:
        return tuple(map(parse_rule, texts))
    except ValueError as problem:
        raise UsageError(f"A list of tools or rules {problem}.") from None


def _find_restricting_rule(
    rules: Iterable[Rule], action: Action, script: Script | None, locations: Locations
) -> Rule | None:
    """Return the first deny or ask rule that applies to the action's tool, path or commands."""
    commands = script.commands if script else ()
    for rule in rules:
        if rule.covers_tool(action.tool):
            return rule
        if action.path and rule.guards_path(action.tool, action.path, locations):
            return rule
        if any(rule.covers_command(words, restricts=True) for words in commands):
            return rule
    return None


def _is_allowed_by(rules: tuple[Rule, ...], action: Action, script: Script | None) -> bool:
    """Tell whether `rules` allow the action's whole tool, all of its commands, or its path."""
    if any(rule.covers_tool(action.tool) for rule in rules):
        return True
    if script and script.plain_commands:
        # A `cd` before other commands needs no rule: every script starts in the workspace, so
        # most have to change folder first.
        without_cd = [words for words in script.plain_commands if words[0] != "cd"]
        commands = without_cd or script.plain_commands
        return all(
            any(rule.covers_command(words, restricts=False) for rule in rules) for words in commands
        )
    path = action.path
    return bool(path and any(rule.allows_path(action.tool, path) for rule in rules))
