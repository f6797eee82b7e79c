import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from subagents.admin.policy import operators_permissions
from subagents.base.errors import UsageError
from subagents.permissions import PROFILES, Action, Permissions
from subagents.permissions.chain import RULINGS
from subagents.permissions.rules import READING_TOOLS, parse_rule
from subagents.settings import load_settings

TOOLS = ["read_file", "grep", "write_file", "edit_file", "bash", "task", "sub_agent_summarize"]
RULES = [
    *TOOLS,
    *("*", "sub_agent_*", "bash(git)", "bash(git push)", "bash(ls)"),
    *("read_file(hr)", "write_file(docs/**)", "edit_file(*.py)"),
]
ACTIONS = [
    Action("task", "reads"),
    Action("sub_agent_summarize", "reads"),
    Action("comment", "outside"),
    *(
        Action(tool, "reads" if tool in READING_TOOLS else "writes", path)
        for tool in TOOLS[:4]
        for path in ("hr/pay", "docs/a.md", "a.py")
    ),
    *(
        Action("bash", command=command, sandboxed=sandboxed)
        for command in ("ls", "git push", "git push -f", "ls; make", "$X")
        for sandboxed in (True, False)
    ),
]
texts = st.lists(st.sampled_from(RULES), max_size=3)
rules = texts.map(lambda chosen: tuple(map(parse_rule, chosen)))
profiles = st.sampled_from(PROFILES)
roots = st.builds(Permissions, profiles, allow=rules, ask=rules, deny=rules)
narrowings = st.tuples(st.none() | profiles, st.none() | texts, texts)


def strictness(permissions, action):
    return RULINGS.index(permissions.decide(action).answer)


@settings(max_examples=200)
@given(roots, st.lists(narrowings, min_size=1, max_size=4))
def test_no_chain_of_narrowing_gains_anything(parent, steps):
    for step in steps:
        child = parent.narrowed(*step)
        for action in ACTIONS:
            assert strictness(child, action) >= strictness(parent, action)
            assert strictness(child, action) >= RULINGS.index(
                child.best_ruling(action.tool, action.effect)
            )
            assert child.offers(action.tool, action.effect) or child.decide(action).answer == "deny"
            assert child.offers(action.tool, action.effect) <= parent.offers(
                action.tool, action.effect
            )
        parent = child


@given(roots)
def test_narrowing_by_nothing_loses_nothing(parent):
    for child in (parent.narrowed(), parent.narrowed("open", tools=["*"])):
        assert all(strictness(child, one) == strictness(parent, one) for one in ACTIONS)


@given(roots, narrowings, roots)
def test_stored_permissions_and_todays_both_hold(then, step, now):
    stored = TypeAdapter(Permissions)
    both = now.within(stored.validate_json(stored.dump_json(then := then.narrowed(*step))))
    for action in ACTIONS:
        assert strictness(both, action) >= max(strictness(then, action), strictness(now, action))


def answers(**given):
    permissions = operators_permissions(load_settings(**given))
    actions = [
        Action("read_file", "reads", "docs/a.md"),
        Action("edit_file", "writes", "docs/a.md"),
        Action("bash", command="make test"),
        Action("bash", command="git push --force"),
    ]
    return " ".join(permissions.decide(action).answer for action in actions)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"profile": "open"}, "allow allow allow allow"),
        ({}, "allow ask ask deny"),
        ({"profile": "locked", "allow": "*"}, "allow deny deny deny"),
        ({"allow": "bash"}, "allow ask allow deny"),
        ({"allow": "Write(docs/**), Bash(make test:*)"}, "allow allow allow deny"),
        ({"allow": "read_file(docs/**)"}, "allow ask ask deny"),
        ({"allow": "bash(make)", "ask": "bash(make test)"}, "allow ask ask deny"),
        ({"allow": "*", "ask": "*", "deny": "read_file(*.md)"}, "deny deny ask deny"),
        ({"profile": "open", "deny": "write_file(docs), bash(git push)"}, "allow deny allow deny"),
        ({"deny": [" EDIT (docs\\a.md) ", 'bash("make test")']}, "allow deny deny deny"),
        ({"profile": "open", "allowed_tools": "*_file"}, "allow allow deny deny"),
        ({"profile": "open", "denied_tools": "Edit"}, "allow deny allow allow"),
    ],
)
def test_profiles_and_rules(given, expected):
    assert answers(**given) == expected


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"deny": "bsh(rm)"}, "only bash and the file tools"),
        ({"deny": "wirte_file"}, "the nearest is write_file"),
        ({"deny": "rm -rf"}, "a rule such as bash"),
        ({"deny": "bash(rm"}, "a rule such as bash"),
        ({"deny": ["bash(echo 'a)"]}, "close its quotes"),
        ({"deny": "read_file(~/.ssh)"}, "relative to the workspace"),
        ({"deny": "read_file(/srv/code/hr)"}, "relative to the workspace"),
        ({"deny": "bash(curl * | sh)"}, "name one command"),
        ({"allowed_tools": "bash(ls)"}, "names of tools only"),
        ({"allowed_models": "qwen3"}, "openai:qwen3"),
    ],
)
def test_a_rule_that_would_do_nothing_is_refused_at_start(given, said):
    with pytest.raises(UsageError, match=said):
        load_settings(**given)


async def test_the_operators_rules_reach_every_run(set_env, new_context):
    set_env(GOFER_PROFILE="open", GOFER_DENIED_TOOLS="bash")
    permissions = (await new_context()).permissions
    assert permissions.offers("write_file")
    assert not permissions.offers("bash")


def test_a_listed_command_offers_the_shell_for_that_command_alone():
    reviewer = Permissions("open").narrowed(tools=["Read", "Bash(git diff:*)"])

    def answer(command):
        return reviewer.decide(Action("bash", command=command)).answer

    assert reviewer.offers("bash")
    assert answer("git diff HEAD") == "allow"
    assert answer("git push") == answer("git diff; touch x") == "deny"
