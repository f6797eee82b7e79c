"""Commands by what people want to do, for `/help` and `gofer --help`."""

from collections.abc import Iterable

# Each front end has only some of these.
_PURPOSES = {
    "see where things stand": "gitstatus prs radar watch standup",
    "finish a change": "commitmsg commit-msg test prove review hook share",
    "understand something": "explain bisect flaky search summarize",
    "hand work to an agent": "ask subagent pipeline schedule memory listen stop undo mcp",
    "set Gofer up": "demo init doctor run repo link settings worker warm health",
    "keep track of Gofer": "usage audit trace evaluate forget help",
}
_OTHER = "do more"


def by_purpose(names: Iterable[str]) -> dict[str, list[str]]:
    """Group command names by what they are for, such as `finish a change`."""
    available = set(names)
    groups = {
        purpose: [name for name in listed.split() if name in available]
        for purpose, listed in _PURPOSES.items()
    }
    groups[_OTHER] = sorted(available.difference(*groups.values()))
    return {purpose: commands for purpose, commands in groups.items() if commands}
