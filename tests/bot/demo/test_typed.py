import pytest

from bot.demo.typed import parse_command, with_mentions
from subagents.base.errors import UsageError

UNDERSTOOD = {
    " /GitStatus  Repo:api private: TRUE ": ("gitstatus", {"repo": "api", "private": True}),
    "/ask why\nis it: slow?": ("ask", {"prompt": "why\nis it: slow?"}),
    "/explain text: test: KeyError: 'id'": ("explain", {"text": "test: KeyError: 'id'"}),
    '/explain "no file: "a"" repo: api': ("explain", {"text": 'no file: "a"', "repo": "api"}),
    "/repo add https://example.com/a": ("repo add", {"repo": "https://example.com/a"}),
    "/summarize messages: 5 channel: #demo": ("summarize", {"messages": "5", "channel": "7"}),
}
REFUSED = {
    "/gitsatus": "Did you mean `/gitstatus`?",
    "/": "`/help` lists them",
    "/pipeline lst": "`/pipeline list`",
    "/gitstatus **rpo**: api private: yes": "`private` takes `true` or `false`, not yes",
    "/gitstatus repo: api privat: true": "no option privat. Use `repo` or `private`",
    "/gitstatus repo: a repo: b": "`repo` is given twice",
    "/gitstatus repo:": "`repo:` needs a value",
    "/search repo: api": "needs `question:`",
    "/help me": "takes no options",
    "/radar alerts: *yes*": r"takes `on` or `off`, not \*yes\*",
    "/schedule add when: daily what: mail": "takes `prompt`, `standup`, `inbox`",
    "/usage days: many": "takes a whole number",
    "/summarize channel: #other": "takes `#demo`",
    "/review file: a.patch": "pick the command from the list",
}


def parse(tab, text):
    command, options = parse_command(
        text, tab.command_catalog["entries"], {"channel": {"#demo": 7}}
    )
    return command["invocation"], options


async def test_a_typed_command_is_understood_or_its_mistake_is_named(tab):
    assert {text: parse(tab, text) for text in UNDERSTOOD} == UNDERSTOOD
    for text, reason in REFUSED.items():
        with pytest.raises(UsageError) as refusal:
            parse(tab, text)
        assert reason in str(refusal.value)


def test_only_the_bots_own_name_becomes_a_mention():
    others = "`@Gofer` me@gofer.dev @gofers @gofer/cli"

    assert with_mentions(f"@gofer, see {others}", "Gofer", 1) == f"<@1>, see {others}"
