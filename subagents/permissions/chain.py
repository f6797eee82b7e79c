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

# Both from the widest to the narrowest.
PROFILES: tuple[Profile, ...] = ("open", "standard", "locked")
RULINGS: tuple[Ruling, ...] = ("allow", "ask", "deny")


@dataclass(frozen=True)
class Action:
    tool: str
    effect: Effect = "writes"
    # Relative to the workspace, with symlinks resolved.
    path: str | None = None
    command: str | None = None
    sandboxed: bool = True


@dataclass(frozen=True)
class Decision:
    answer: Ruling
    reason: str = ""
    # The command is allowed because it reads, so it gets the files read only.
    only_reading: bool = False


@dataclass(frozen=True)
class Permissions:
    profile: Profile
    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    # The only tools that may be called; None is all of them.
    tools: tuple[Rule, ...] | None = None
    parent: Permissions | None = None
    # Those of the last link hold for the whole chain. They are never stored with a job, since
    # the process that takes it up has its own.
    locations: Locations = field(
        default_factory=Locations, compare=False, repr=False, metadata={"exclude": True}
    )

    def narrowed(
        self,
        profile: Profile | None = None,
        tools: Iterable[str] | None = None,
        deny: Iterable[str] = (),
    ) -> Permissions:
        """A further link. Whatever it is given, it allows nothing that this one does not."""
        return replace(
            self,
            profile=max(self.profile, profile or self.profile, key=PROFILES.index),
            tools=None if tools is None else parse_rules(tools),
            deny=parse_rules(deny),
            parent=self,
        )

    def within(self, other: Permissions) -> Permissions:
        """Only what both allow."""
        profile = max(self.profile, other.profile, key=PROFILES.index)
        return replace(
            self, profile=profile, parent=self.parent.within(other) if self.parent else other
        )

    def includes(self, other: Permissions) -> bool:
        """Whether this surely allows all that `other` does: it has no link that `other` lacks."""
        links = [{replace(link, parent=None) for link in one._links()} for one in (self, other)]
        return links[0] <= links[1]

    @property
    def key(self) -> str:
        """Equal for equal permissions, so that it can be part of a cache key."""
        return repr(self)

    @property
    def hiding(self) -> frozenset[Rule]:
        """The rules that deny, or ask about, reading some path."""
        return frozenset(rule for rule in self._guards() if rule.hides)

    @property
    def guards_paths(self) -> bool:
        """Whether any rule denies, or asks about, reading or writing some path."""
        return bool(self._guards())

    def may_hide_below(self, folder: str) -> bool:
        """Whether such a rule could hold for anything in `folder`."""
        patterns = (rule.pattern or "" for rule in self.hiding)
        return any(self.locations.may_cover_below(pattern, folder) for pattern in patterns)

    def offers(self, tool: str, effect: Effect = "writes") -> bool:
        """Whether any call of `tool` can be allowed."""
        return not any(link._refusal(tool, effect) for link in self._links())

    def may_offer_from(self, prefix: str) -> bool:
        """Whether it is worth asking a server for its tools, whose names start with `prefix`."""
        return all(
            link.profile != "locked"
            and (link.tools is None or any(rule.may_cover_from(prefix) for rule in link.tools))
            and not any(rule.covers_tool(f"{prefix}*") for rule in link.deny)
            for link in self._links()
        )

    @property
    def granted_from_servers(self) -> set[str]:
        """The servers' tools as the allow rules and the tool lists write them."""
        rules = (rule for link in self._links() for rule in (*link.allow, *(link.tools or ())))
        return {rule.tool for rule in rules if rule.tool.startswith(FROM_SERVER)}

    def offers_agent(self, is_it: Callable[[str], bool]) -> bool:
        """Whether `task` may run the agent whose names `is_it` knows."""
        return all(
            (link.tools is None or any(rule.covers_agent(is_it) for rule in link.tools))
            and not any(rule.covers_agent(is_it) for rule in link.deny)
            for link in self._links()
        )

    def at_best(self, tool: str, effect: Effect) -> Ruling:
        """An answer that no call of `tool` can better."""
        return max((link._at_best(tool, effect) for link in self._links()), key=RULINGS.index)

    def decide(self, action: Action) -> Decision:
        script = None
        if action.command is not None:
            from subagents.permissions.script import parse_script

            script = parse_script(action.command)
        decisions = [link._decide(action, script, self.locations) for link in self._links()]
        strictest = max(decisions, key=lambda decision: RULINGS.index(decision.answer))
        is_reading = bool(script and script.is_for_reading) and any(
            link._lists_commands(action, decision)
            for link, decision in zip(self._links(), decisions, strict=True)
        )
        if is_reading and not action.sandboxed and strictest.answer == "allow":
            return Decision("ask", "there is no sandbox here to hold it to reading")
        return replace(strictest, only_reading=is_reading)

    def rule_on(self, tool: str, path: str) -> Ruling:
        """What the rules about paths say, whatever the profile and the tool lists do."""
        for answer in RULINGS[:0:-1]:
            rules = (rule for link in self._links() for rule in getattr(link, answer))
            if any(rule.guards_path(tool, path, self.locations) for rule in rules):
                return answer
        return "allow"

    def guard(self, tool: str) -> Callable[[str], bool]:
        """Whether a rule denies or asks about a path, as a test quick enough for every file."""
        kept = self._guards()
        if not kept:
            return lambda path: False
        return lambda path: any(rule.guards_path(tool, path, self.locations) for rule in kept)

    def _guards(self) -> set[Rule]:
        rules = (rule for link in self._links() for rule in (*link.deny, *link.ask))
        return {rule for rule in rules if rule.is_about_paths}

    def _lists_commands(self, action: Action, decision: Decision) -> bool:
        """Whether a command passed this link only because a rule names it."""
        lists = [] if self.tools is None else [self.tools]
        lists += [self.allow] if self.profile != "open" and decision.answer == "allow" else []
        return any(not any(rule.covers_tool(action.tool) for rule in rules) for rules in lists)

    def _links(self) -> Iterator[Permissions]:
        yield self
        if self.parent:
            yield from self.parent._links()

    def _refusal(self, tool: str, effect: Effect) -> str | None:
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

    def _at_best(self, tool: str, effect: Effect) -> Ruling:
        answer = self._decide(Action(tool, effect), None, self.locations).answer
        kin = EDITING_TOOLS if tool in EDITING_TOOLS else (tool,)
        may_be_spared = answer == "ask" and any(rule.tool in kin for rule in self.allow)
        always_asks = any(rule.covers_tool(tool) for rule in self.ask)
        return "allow" if may_be_spared and not always_asks else answer

    def _decide(self, action: Action, script: Script | None, locations: Locations) -> Decision:
        refusal = self._refusal(action.tool, action.effect)
        if refusal:
            return Decision("deny", refusal)
        if script and self.tools is not None and not _allowed(self.tools, action, script):
            listed = ", ".join(str(rule) for rule in self.tools if rule.tool == "bash")
            return Decision("deny", f"the only commands allowed here are {listed}")
        rule = _restricting(self.deny, action, script, locations)
        if rule:
            return Decision("deny", f"the rule {rule} forbids it")
        if not action.sandboxed and (rule := next((it for it in self.deny if it.hides), None)):
            return Decision("deny", f"with no sandbox, the shell cannot keep to the rule {rule}")
        if self.profile == "standard" and script and script.danger:
            return Decision("deny", f"the standard profile never allows {script.danger}")
        rule = _restricting(self.ask, action, script, locations)
        if rule:
            return Decision("ask", f"the rule {rule} asks first")
        if script and script.obscure and any(r.tool == "bash" for r in (*self.deny, *self.ask)):
            return Decision("ask", "the rules cannot tell what this command would run")
        if not action.sandboxed and self._guards():
            return Decision("ask", "with no sandbox, the rules about paths do not hold it")
        if action.effect == "reads" or (self.profile, action.effect) == ("open", "writes"):
            return Decision("allow")
        if not action.sandboxed:
            return Decision("ask", "there is no sandbox here")
        if action.effect == "outside" and not any(rule.names(action.tool) for rule in self.allow):
            return Decision("ask", "it reaches outside, and no rule allows that by name")
        if _allowed(self.allow, action, script):
            return Decision("allow")
        return Decision("ask", "the standard profile asks before writing or running anything")


def parse_rules(texts: Iterable[str]) -> tuple[Rule, ...]:
    try:
        return tuple(map(parse_rule, texts))
    except ValueError as problem:
        raise UsageError(f"A list of tools or rules {problem}.") from None


def _restricting(
    rules: Iterable[Rule], action: Action, script: Script | None, locations: Locations
) -> Rule | None:
    for rule in rules:
        if (
            rule.covers_tool(action.tool)
            or (action.path and rule.guards_path(action.tool, action.path, locations))
            or (script and any(rule.covers_command(run, restricts=True) for run in script.runs))
        ):
            return rule
    return None


def _allowed(rules: tuple[Rule, ...], action: Action, script: Script | None) -> bool:
    if any(rule.covers_tool(action.tool) for rule in rules):
        return True
    if script and script.plain:
        # Every command starts in the workspace, so most need a `cd` first.
        commands = [words for words in script.plain if words[0] != "cd"] or script.plain
        return all(
            any(rule.covers_command(words, restricts=False) for rule in rules) for words in commands
        )
    path = action.path
    return bool(path and any(rule.allows_path(action.tool, path) for rule in rules))
