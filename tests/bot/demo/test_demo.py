import re
import socket
import sys
from urllib.parse import urljoin, urlsplit

import pytest
from playwright.sync_api import expect

from bot.demo.isolation import isolated
from subagents.base.errors import UsageError
from subagents.settings import load_settings
from tests.support.demo import needs_chromium, running_demo, visiting
from tests.support.model_server import Say


@needs_chromium
def test_with_nothing_set_up_a_visitor_tries_the_bot_on_samples_from_a_phone(tmp_path, workspace):
    (scratch := tmp_path / "scratch").mkdir()

    with (
        running_demo(TMPDIR=str(scratch)) as url,
        visiting(url, width=390, height=600, timezone_id="Asia/Tokyo") as visitor,
    ):
        visitor.sees("web")
        expect(visitor.channel).to_contain_text("ANTHROPIC_API_KEY")
        visitor.types("/radar")
        visitor.sees("webhooks.py")
        visitor.types("/test repo: api")
        visitor.sees(re.compile("ValueError not raised"))
        visitor.types("/prove repo: api changes: feat/retries")
        visitor.sees(re.compile("is proven"))
        visitor.types("/standup")
        expect(visitor.newest).to_contain_text("Designer")
        expect(visitor.newest.locator(".message-author")).to_be_in_viewport()
        visitor.types("/gitstatus repo: api", pasted=True)
        visitor.sees(re.compile(r"^2\d minutes ago$"))
        expect(visitor.newest.locator(".discord-timestamp").last).to_have_attribute(
            "title", re.compile(r"Japan|GMT\+9")
        )
        visitor.types("@Gofer <b>hello</b>")
        visitor.sees("ANTHROPIC_API_KEY")
        expect(visitor.channel).to_contain_text("<b>hello</b>")
        visitor.types("/settings")
        visitor.sees("The commands of /settings")
        visitor.types("/schedule add when: every Monday 9am what: inbox")
        visitor.sees("Save")
        visitor.types("/gitstatus rpo: api")
        visitor.sees("has no option rpo")
        expect(visitor.box).to_have_value("/gitstatus rpo: api")
        assert visitor.page.request.post(urljoin(url, "/api/pages"), data={}).status == 401

    assert urlsplit(url).hostname == "127.0.0.1"
    assert not (tmp_path / "home").exists()
    assert [*scratch.iterdir(), *workspace.iterdir()] == []


@needs_chromium
def test_on_their_own_repository_they_stop_one_run_and_approve_anothers_edit(
    make_repo, light_model, tmp_path, set_env
):
    repo = make_repo("shop")
    set_env(DISCORD_TOKEN="real", GOFER_GUILD_IDS=1, GOFER_DATABASE_URL=f"sqlite:///{tmp_path}/db")
    task = {"agent_type": "explore", "task": "Look around"}
    write = {"path": "shop/new.txt", "content": "Hi"}
    light_model.will(Say(calls=[("task", task)]), Say("Never.", delay=600))
    light_model.will(Say(calls=[("write_file", write)]), "Written.")

    with running_demo() as url, visiting(url) as visitor:
        expect(visitor.channel).to_contain_text("on your repositories")
        visitor.types("@Gofer what is here?")
        visitor.sees("Look Around")
        while len(light_model.requests) < 2:
            visitor.page.evaluate("new Promise(requestAnimationFrame)")
        visitor.presses("Stop")
        visitor.sees("Stopped by you")
        visitor.types("/ask prompt: Add a greeting")
        visitor.sees("Allow")
        assert not (repo.path / "new.txt").exists()
        visitor.presses("Allow")
        visitor.sees("Written.")

    assert (repo.path / "new.txt").read_text() == "Hi"
    assert not (tmp_path / "db").exists()
    assert not (tmp_path / "home").exists()


async def test_it_refuses_a_workspace_that_holds_the_real_bots_data(make_repo, workspace, set_env):
    make_repo("shop")
    (workspace / "data").mkdir()
    set_env(GOFER_HOME=workspace / "data")

    with pytest.raises(UsageError, match="--samples"):
        async with isolated(load_settings(), samples=False):
            pass


def test_a_port_in_use_is_named(gofer, monkeypatch):
    monkeypatch.setattr("bot.demo.channel.start_logging", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = gofer("demo", "--no-browser", "--port", taken.getsockname()[1])

    assert ran.code == 2
    assert "already in use" in ran.err


def test_without_the_extra_it_says_how_to_get_it(gofer, monkeypatch):
    monkeypatch.setitem(sys.modules, "simcord", None)

    ran = gofer("demo")

    assert ran.code == 2
    assert "./gofer demo" in ran.err
