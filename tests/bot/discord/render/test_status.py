import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.discord.messages.markup import plain, size
from bot.discord.render.status import status_card, status_summary
from subagents.core.outcome import Outcome
from subagents.core.usage import Usage
from subagents.errands.git_status import StatusReport
from subagents.forges.hosts import with_known_forge
from subagents.git.remote import parse_remote
from subagents.git.status import Commit, Status
from subagents.settings import load_settings

TRICKS = ["@everyone", "<@1>", "<@&2>", "[a](https://x.io)", "**", "`", "\\", "\n# ", "😀", "_"]
texts = st.builds(
    lambda parts, times: "".join(parts) * times,
    st.lists(st.sampled_from(TRICKS) | st.text(min_size=1), min_size=1, max_size=4),
    st.sampled_from([1, 300]),
)
numbers = st.integers(0, 10**9)
commits = st.builds(Commit, st.just("a" * 64), texts, texts, st.just(datetime.now(UTC)))
statuses = st.builds(
    Status,
    name=texts,
    branch=st.none() | texts,
    head=st.just("a" * 64),
    upstream=st.none() | texts,
    commits=st.lists(commits, max_size=3).map(tuple),
    error=st.none() | texts,
    operation=st.sampled_from([None, "cherry-pick"]),
    **dict.fromkeys(["ahead", "behind", "staged", "unstaged", "untracked", "stashes"], numbers),
    **dict.fromkeys(["insertions", "deletions", "changed_files", "conflicts"], numbers),
)


def outcome(repos, notices=()):
    return Outcome(StatusReport(tuple(repos)), Usage(), 0.1, notices, "id")


def assert_fits_and_is_inert(reply):
    [embed] = reply.embeds
    assert size(embed.description) <= 4096
    assert len(embed) <= 6000
    assert not re.search(r"@everyone|<@&?\d|https://x|^# ", embed.description, re.MULTILINE)
    for control in reply.controls:
        assert len(control.custom_id) <= 100
        options = getattr(control, "options", [])
        assert len(options) <= 25
        assert all(0 < size(option.label) <= 100 for option in options)


@given(statuses, texts, texts)
def test_a_card_fits_discord_whatever_is_in_it(status, notice, path):
    remote = parse_remote(f"https://github.com/{path.replace('@', '')}")

    assert_fits_and_is_inert(status_card(outcome([status], (notice,)), remote))


@given(statuses, texts, st.integers(2, 70), st.integers(0, 5))
def test_a_summary_fits_discord_whatever_is_in_it(status, notice, total, page):
    reply = status_summary(outcome([status] * total, (notice,)), "*", page)

    assert_fits_and_is_inert(reply)
    assert reply.embeds[0].description.startswith(f"**{total} repositories")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("**bold** `x` ||s||", r"\*\*bold\*\* \`x\` \|\|s\|\|"),
        ("[a](https://b.c)", "\\[a\\](https:\u200b//b.c)"),
        ("# one\n> two", r"\# one\\n> two"),
        ("ghp_" + "a1B2" * 9, r"\[redacted\]"),
    ],
)
def test_text_stays_text(text, shown):
    assert plain(text) == shown


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("git@github.com:acme/api.git", "https://github.com/acme/api/commit/abc"),
        ("https://x:p%40ss@gitlab.com/a/b/c.git/", "https://gitlab.com/a/b/c/-/commit/abc"),
        ("ssh://git@gitea.acme.io:2222/a/b", "https://gitea.acme.io/a/b/commit/abc"),
        ("https://token@github.com/a/b?key=1", "https://github.com/a/b/commit/abc"),
        ("https://example.com/a/b", None),
        ("https://me:pa/ss@github.com/a/b", None),
        ("/srv/git/github/api", None),
    ],
)
def test_commits_link_to_known_forges_without_credentials(url, link):
    remote = with_known_forge(parse_remote(url), load_settings())

    assert (remote and remote.commit_url("abc")) == link
