"""The `[agents.NAME]` tables."""

import pytest

from subagents.base.errors import UsageError
from subagents.settings import load_settings


@pytest.fixture
def load(tmp_path):
    def with_text(text):
        (tmp_path / "home").mkdir(exist_ok=True)
        (tmp_path / "home/gofer.toml").write_text(text)
        return load_settings()

    return with_text


def test_a_command_is_a_list_or_one_line_and_one_agent_may_be_the_default(load):
    settings = load('[agents.Mine]\nCommand = "my-agent --acp"\ndefault = true\n')

    assert (settings.agents["Mine"].command, settings.default_agent) == (
        ("my-agent", "--acp"),
        "Mine",
    )


def test_with_subagents_off_the_chat_agent_keeps_the_buttons(load):
    settings = load('max_subagent_depth = 0\n[agents.a]\ncommand = "a"\ndefault = true\n')

    assert settings.default_agent is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[agents.a]\n", "needs a command under [agents.a]"),
        ('[agents.a]\ncomand = "a"\n', "unknown key, comand"),
        ('[agents]\ncommand = "a"\n', "must hold tables"),
        ('[agents.Build]\ncommand = "a"\n', "that name is taken"),
        ('[agents.a]\ncommand = "a"\n[agents.A]\ncommand = "a"\n', "that name is taken"),
        ('[agents."my agent"]\ncommand = "a"\n', "cannot have an agent called 'my agent'"),
        (
            '[agents]\na = {command = "a", default = true}\nb = {command = "b", default = true}',
            "default = true for a and b",
        ),
    ],
)
def test_a_mistake_is_named(load, text, words):
    with pytest.raises(UsageError) as raised:
        load(text)

    assert words in str(raised.value)
