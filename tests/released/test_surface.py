"""All that a release offered is still offered. Additions are free, unless they are required."""

import json

import pytest

from tests.released import surface
from tests.released.surface import breaks


@pytest.fixture
def command(gofer):
    def call(*arguments):
        ran = gofer(*arguments)
        return ran.code, ran.out

    return call


def test_the_python_names_in_the_manual_keep_their_signatures(release):
    assert breaks(surface.load(release, "python"), surface.python()) == []


def test_the_python_examples_in_the_manual_still_run(release, make_repo, workspace):
    examples = json.loads((release / "examples.json").read_text())
    make_repo("api")
    (workspace / "prompts").mkdir()
    (workspace / "prompts/audit.md").write_text("Check the login.\n")

    [status] = printed_by(*examples["architecture.md"])
    [command] = printed_by(*examples["pipelines.md"])

    assert status["repos"][0]["name"] == "api"
    assert "Compare those that signup uses." in command
    assert "Check the login." in command


def printed_by(program):
    printed = []
    exec(program, {"print": printed.append})
    return printed


def test_settings_keep_their_variables_and_defaults(release):
    assert breaks(surface.load(release, "settings"), surface.settings()) == []


def test_commands_keep_their_flags_and_arguments(release, command):
    assert breaks(surface.load(release, "cli"), surface.command_line(command)) == []


def test_json_documents_keep_their_keys(sandbox, release, home, command, model):
    assert breaks(surface.load(release, "json"), surface.json_keys(command, model, home.root)) == []


def test_agents_keep_their_tools(release, model):
    assert breaks(surface.load(release, "tools"), surface.agent_tools()) == []


async def test_mcp_clients_keep_their_tools(release, model):
    assert breaks(surface.load(release, "mcp"), await surface.mcp_tools()) == []


async def test_discord_keeps_its_commands_menus_and_buttons(release):
    assert breaks(surface.load(release, "slash", "menus", "buttons"), await surface.discord()) == []


@pytest.mark.parametrize(
    ("was", "now", "is_a_break"),
    [
        ({"f > a": {}}, {}, True),
        ({}, {"f > a": {"default": 1}}, False),
        ({}, {"f > a": {"required": True}}, True),
        ({}, {"g": {}, "g > a": {"required": True}}, False),
        ({"f > a": {}}, {"f > a": {"required": True}}, True),
        ({"f > a": {"required": True}}, {"f > a": {"default": 1}}, False),
        ({"f > a": {"default": 1}}, {"f > a": {"default": 2}}, True),
        ({"f > a": {"default": None}}, {"f > a": {}}, True),
        ({"f > a": {"choices": ["x"]}}, {"f > a": {"choices": ["x", "y"]}}, False),
        ({"f > a": {"choices": ["x", "y"]}}, {"f > a": {"choices": ["x"]}}, True),
        ({"f > a": {}}, {"f > a": {"choices": ["x"]}}, True),
    ],
)
def test_only_what_would_fail_a_caller_is_a_break(was, now, is_a_break):
    assert bool(breaks({"f": {}} | was, {"f": {}} | now)) == is_a_break
