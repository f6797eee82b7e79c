"""The built-in types of agent."""

from dataclasses import dataclass

DEFAULT_TURNS = 20
MOST_TURNS = 100
# The tools with which an agent starts another.
DELEGATION = ("subagent", "task")


@dataclass(frozen=True, kw_only=True)
class AgentType:
    """A kind of agent: its instructions, tools, turns and model.

    A type can only narrow what its caller may do.
    """

    name: str
    # What a model, or a person, reads when choosing.
    description: str
    instructions: str
    # Gofer's names of the tools that it keeps. None keeps all of its caller's.
    tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    read_only: bool = False
    # Whether it is given the team's `AGENTS.md`, which is about how to change the code.
    is_guided: bool = True
    max_turns: int = DEFAULT_TURNS
    # The most turns that a caller can ask for in place of `max_turns`.
    most_turns: int = MOST_TURNS
    # An agent file gives a model's name, or `haiku`, `sonnet`, `opus` or `inherit`.
    model: str | None = None
    # Whether it is the program of the `[agents.NAME]` table with its name.
    is_outside: bool = False


EXPLORE = AgentType(
    name="explore",
    description="Finds and reads code to answer a question. Read only.",
    instructions="""\
You answer a question about code by searching and reading it. Search first, then read only what \
the matches point to, and call several tools at once where you can. Give the answer first, then \
the places that show it, each as path:line.""",
    read_only=True,
    is_guided=False,
    max_turns=15,
)

PLAN = AgentType(
    name="plan",
    description="Studies the code and writes a step-by-step plan for a change. Read only.",
    instructions="""\
You plan a change without making it. Read the code that it touches and the tests that cover it. \
Report numbered steps that each name their files, then the risks and how to check the result.""",
    read_only=True,
    max_turns=15,
)

BUILD = AgentType(
    name="build",
    description="Makes a change: edits files and runs commands.",
    instructions="""\
You make one change. Read a file before you edit it, follow the style around it, and change no \
more than the task needs. Run the checks that cover it if you can. Report which files you \
changed, what you ran and what it showed.""",
    max_turns=30,
)

GENERAL = AgentType(
    name="general",
    description="Any task of several steps, with all of the caller's tools.",
    instructions="You carry out one task from start to end, and report what you found or did.",
)

BUILT_IN = {agent.name: agent for agent in (EXPLORE, PLAN, BUILD, GENERAL)}

# The `subagent` tool runs this type. Nobody chooses it by name.
STATELESS = AgentType(
    name="subagent",
    description="One self-contained task.",
    instructions="You do one self-contained task for another agent. Keep your report concise.",
    denied_tools=DELEGATION,
)
