import socket
import sys
from urllib.parse import urlsplit

import pytest

from bot.demo.isolation import isolated
from subagents.base.errors import UsageError
from subagents.settings import load_settings
from tests.support.demo import needs_chromium, running_demo, visiting
from tests.support.model_server import Say


@needs_chromium
def test_with_nothing_set_up_a_visitor_tries_the_bot_on_samples(tmp_path, workspace):
    (scratch := tmp_path / "scratch").mkdir()

    with running_demo(TMPDIR=str(scratch)) as url, visiting(url, width=390) as visitor:
        visitor.sees("4 repositories · 2 need attention")
        visitor.sees("A model key adds")
        visitor.slash("radar")
        visitor.sees("webhooks.py")
        visitor.slash("search", question="Where are refunds?")
        visitor.sees("This needs a model")

    assert urlsplit(url).hostname == "127.0.0.1"
    assert not (tmp_path / "home").exists()
    assert [*scratch.iterdir(), *workspace.iterdir()] == []


@needs_chromium
def test_on_their_own_repository_they_approve_an_edit_and_the_real_bot_is_untouched(
    make_repo, light_model, tmp_path, set_env
):
    repo = make_repo("shop")
    set_env(DISCORD_TOKEN="real", GOFER_GUILD_IDS=1, GOFER_DATABASE_URL=f"sqlite:///{tmp_path}/db")
    light_model.will(
        Say(calls=[("write_file", {"path": "shop/new.txt", "content": "Hi"})]), "Written."
    )

    with running_demo() as url, visiting(url) as visitor:
        visitor.sees("on your repositories")
        visitor.slash("ask", prompt="Add a greeting")
        visitor.sees("Allow")
        assert not (repo.path / "new.txt").exists()
        visitor.press("Allow")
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
