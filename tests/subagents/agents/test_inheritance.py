"""No chain of delegation gains a tool, a path or budget."""

import asyncio
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.admin.policy import operators_permissions
from subagents.agents.inheritance import inherit
from subagents.agents.limits import TokenLimit
from subagents.agents.types import BUILT_IN, STATELESS, AgentType
from subagents.base.errors import LimitError
from subagents.core.events import Span
from subagents.core.limits import PlannedCall
from subagents.core.usage import Usage
from subagents.engine import Engine
from subagents.permissions import PROFILES, Action
from tests.support.agents import in_parallel, is_subagent, take_turn, task
from tests.support.model_server import Say

FILE_TOOLS = ["read_file", "grep", "write_file", "edit_file"]
TOOLS = [*FILE_TOOLS, "bash", "subagent", "task", "post_note", "sub_agent_git_status"]
RULES = [*TOOLS, "*", "read_file(docs/**)", "write_file(src/**)", "bash(git status)", "bash(make)"]
ACTIONS = [
    *map(Action, TOOLS),
    *(Action(tool, path) for tool, path in product(FILE_TOOLS, ["docs/a.md", "src/b.py", "c"])),
    *(Action("bash", command=line) for line in ["git status", "make", "git push --force"]),
]
STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}

rules = st.lists(st.sampled_from(RULES), max_size=4).map(tuple)
names = st.lists(st.sampled_from(TOOLS), max_size=6).map(tuple)
custom = st.builds(
    AgentType,
    name=st.just("custom"),
    description=st.just(""),
    instructions=st.just(""),
    tools=st.none() | rules,
    denied_tools=rules,
    read_only=st.booleans(),
)
chains = st.lists(st.sampled_from([*BUILT_IN.values(), STATELESS]) | custom, min_size=1, max_size=5)
operators = st.fixed_dictionaries(
    {
        "profile": st.sampled_from(PROFILES),
        "allow": rules,
        "ask": rules,
        "deny": rules,
        "allowed_tools": names,
        "subagent_allowed_tools": names,
        "subagent_denied_tools": rules,
        "max_subagent_depth": st.integers(1, 6),
    }
)


@pytest.fixture
async def root(new_context):
    return await new_context()


@given(operator=operators, chain=chains)
def test_no_chain_gains_a_tool_or_a_path(root, operator, chain):
    settings = replace(root.settings, **operator)
    caller = replace(root, engine=Engine(settings), permissions=operators_permissions(settings))

    for depth, agent in enumerate(chain, 1):
        child = inherit(caller, agent, depth)

        assert child.scope is caller.scope and child.caller is caller.caller
        assert all(caller.permissions.offers(t) for t in TOOLS if child.permissions.offers(t))
        assert depth < settings.max_subagent_depth or not child.permissions.offers("task")
        for action in ACTIONS:
            above, below = (each.permissions.decide(action).answer for each in (caller, child))
            assert STRICTNESS[below] >= STRICTNESS[above], action
        caller = child


@given(
    budget=st.integers(100, 3000),
    chain=chains,
    calls=st.lists(st.tuples(st.integers(0, 4), st.integers(1, 900)), max_size=12),
)
def test_no_chain_gains_budget_even_with_all_its_calls_in_flight(root, budget, chain, calls):
    engine = Engine(replace(root.settings, max_subagent_tokens=1500))
    contexts = [replace(root, engine=engine, limits=(TokenLimit(budget),))]
    for depth, agent in enumerate(chain, 1):
        contexts.append(inherit(contexts[-1], agent, depth))

    async def spend(limits, call):
        if not limits:
            await asyncio.sleep(0)
            call.used = Usage(input_tokens=call.estimated_input_tokens)
            return call.used.tokens
        try:
            async with limits[0].hold(call):
                return await spend(limits[1:], call)
        except LimitError:
            return 0

    async def spend_all():
        spenders = [(contexts[1 + level % len(chain)], tokens) for level, tokens in calls]
        return await asyncio.gather(
            *(
                spend(c.limits, PlannedCall("m", tokens, 0, None, Span("s")))
                for c, tokens in spenders
            )
        )

    loop = asyncio.new_event_loop()
    spent = loop.run_until_complete(spend_all())
    loop.close()

    assert sum(spent) <= min(budget, 1500)
    assert not calls or calls[0][1] > budget or spent[0] == calls[0][1]


async def test_a_real_tree_of_agents_keeps_to_its_callers_paths_and_budget(
    model, make_repo, set_env, new_context
):
    make_repo("api", {"private/plan.txt": "the hidden plan\n"})
    set_env(GOFER_MAX_SUBAGENT_DEPTH=3, GOFER_DENY="read_file(api/private/**)")
    delegating = in_parallel(task("left", "build"), task("right", "general")).calls
    reading = [("read_file", {"path": "api/private/plan.txt"}), ("grep", {"pattern": "hid+en"})]
    model.handler = lambda request: Say(
        calls=delegating if request.tool_results else reading, tokens=(2000, 100)
    )
    context = replace(await new_context(), limits=(TokenLimit(40_000),))

    answer = await take_turn(context, "t", "go")

    assert answer.status == "error" and 20_000 < answer.usage.tokens <= 40_000
    assert any(request.tool_results for request in filter(is_subagent, model.requests))
    assert not any("the hidden plan" in request.text for request in model.requests)
