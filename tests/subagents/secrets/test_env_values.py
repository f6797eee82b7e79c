"""A value from one of the workspace's `.env` files is hidden wherever it turns up."""

import pytest

from tests.support.reading import EXPLAINED

VALUE = "qZpLxVmKcRtBwNdHsJyFgAeU"
ANSWER = EXPLAINED | {"findings": [], "summary": "Fine.", "type": "fix", "subject": "send it"}


@pytest.fixture
def api(make_repo, workspace):
    make_repo("web")
    api = make_repo("api", {"AGENTS.md": f"Sign with {VALUE}.\n"})
    api.commit(f"fix: rotate {VALUE}")
    (workspace / ".env").write_text(f"STRIPE_WEBHOOK_SECRET={VALUE}\n")
    return api.write({"hook.py": f"sign('{VALUE}')\n"})


@pytest.mark.parametrize(
    "command",
    [
        ("review", "api"),
        ("commit-msg", "api"),
        ("search", "where do we sign?"),
        ("summarize", "api/hook.py"),
        ("--task", "hello"),
    ],
    ids=lambda command: command[0],
)
def test_no_model_is_sent_it(api, model, gofer, command):
    answer = ANSWER | {"terms": ["sign"], "best": [1]}
    model.handler = lambda request: "Hello." if "read_file" in request.tools else answer

    ran = gofer(*command)

    sent = "".join(request.text for request in model.requests)
    assert "[redacted]" in sent
    assert VALUE not in sent + ran.out + ran.err


def test_status_hides_it_in_a_commits_subject(api, gofer):
    commits = gofer("gitstatus", "api", "--json").json["repos"][0]["commits"]

    assert commits[0]["subject"] == "fix: rotate [redacted]"


async def test_a_running_process_learns_a_new_one_deep_in_a_repository(api, set_env, new_context):
    set_env(GOFER_DISCOVERY_DEPTH=1)
    context = await new_context()
    for value in (VALUE[::-1], VALUE.swapcase()):
        api.write({"services/mail/.env": f"MAIL_TOKEN={value}\n", "services/mail/.git/HEAD": ""})

        later = await context.engine.context(context.caller)

        assert later.redact(value) == "[redacted]"
        assert [one.name for one in later.scope.repositories] == ["api", "web"]
