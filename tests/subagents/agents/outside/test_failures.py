"""An agent that misbehaves gives a clear error, leaves no process, and keeps its edits."""

import pytest

from subagents.agents.outside import transport
from subagents.agents.outside.adapters import adapter_for
from subagents.agents.outside.protocol import session
from tests.support.agents import take_turn
from tests.support.outside import add_agent, processes_naming

KEY = "anthropic-test-key"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (
            f'os.write(2, b"TypeError: {KEY} is bad\\n  at main"); os._exit(3)',
            "exited with code 3. Ask it to go on. It wrote: TypeError: [redacted] is bad",
        ),
        ("os.kill(os.getpid(), 9)", "exited with code 137"),
        (f'print("Welcome, {KEY}!", flush=True); input()', "not ACP: “Welcome, [redacted]!”"),
        ('print("[1, 2]", flush=True); input()', "not ACP"),
        ('stop = "bored"', "Its answer is not valid ACP"),
        ('stop = "refusal"', "Its model refused"),
        ("1 / 0", "It answered with an error: ZeroDivisionError"),
        ("", "The agent returned nothing"),
        ('while True: say("spam " * 1000)', "flooded its output with an answer of over"),
        ('while True: begin("spam")', "flooded its output with over 5,000 steps"),
        ('while True: print("x" * 10**6, end="")', "flooded its output with a line of over"),
        ("while True: print(flush=True)", "flooded its output with over 20,000 messages"),
        ('while True: os.write(2, b"x" * 10**6)', "flooded its output with over 20 MB of errors"),
    ],
)
async def test_one_that_goes_wrong_at_work(api, run, tmp_path, monkeypatch, caplog, script, words):
    monkeypatch.setattr(transport, "MOST_MESSAGES", 20_000)

    answer = await run(f'write("app.py", "half done")\n{script}')

    assert answer.status == "error" and words in answer.error
    assert answer.files_modified == ("api/app.py",) and answer.checkpoint
    assert processes_naming(tmp_path / "robot") == []
    assert not any(record.exc_info for record in caplog.records)


async def test_one_that_hangs(api, run, set_env, tmp_path):
    set_env(GOFER_SUBAGENT_TIMEOUT=5)

    answer = await run('write("app.py", "half done"); say("So far so good."); input()')

    assert "ran out of time at 5 s" in answer.error and answer.text == "So far so good."
    assert answer.files_modified == ("api/app.py",) and processes_naming(tmp_path / "robot") == []


def answering(reply):
    return ["sh", "-c", f"""read line; echo '{{"id": 0, {reply}}}'; read line"""]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["no-such-agent"], "no-such-agent is not installed, or is not on Gofer's PATH"),
        (["sh", "-c", "no-such-node"], "code 127. Put what it needs on Gofer's PATH"),
        (["sh", "-c", "echo Connecting >&2; sleep 99"], "within 1 s. Check that [agents.mine]"),
        (["true"], "exited with code 0. Check the command under [agents.mine]"),
        (answering('"result": {"protocolVersion": 7}'), "It speaks version 7 of ACP"),
        (
            answering('"error": {"code": -32000, "message": "Log in"}'),
            "a provider that Gofer lacks",
        ),
        (["gemini", "--acp"], "Gemini CLI needs a provider that Gofer lacks"),
        (["codex-acp"], "Codex needs a provider that Gofer has no key for. Set OPENAI_API_KEY"),
    ],
)
async def test_one_that_does_not_start(new_context, monkeypatch, command, words):
    if "sleep 99" in command[-1]:
        monkeypatch.setattr(session, "START_SECONDS", 1)
    add_agent("mine", command)

    answer = await take_turn(await new_context(), "thread", "@mine go")

    assert answer.status == "error" and words in answer.error


@pytest.mark.parametrize(
    ("command", "title"),
    [
        (["/usr/bin/opencode", "acp"], "OpenCode"),
        (["npx", "-y", "@agentclientprotocol/codex-acp@2.14.1"], "Codex"),
        (["node", "/x/node_modules/@acp/claude-agent-acp/dist/index.js"], "Claude Code"),
        (["/x/node_modules/.bin/gemini"], "Gemini CLI"),
        (["/home/gemini/opencode/bin/mine"], "This agent"),
    ],
)
def test_a_well_known_agent_is_told_by_its_program_or_package(command, title):
    assert adapter_for(command).title == title
