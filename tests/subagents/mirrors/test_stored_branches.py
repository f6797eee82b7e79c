"""What is worked out about a mirror's branches outlasts the process, and is never stale."""

import pytest

from subagents.git import branches
from subagents.secrets.redaction import Redactor
from tests.support.mirrors import branch, by, fetched, mirror_of


@pytest.fixture
async def mirror(engine, origin):
    branch(origin, "merged", {"m": "1"})
    branch(origin, "squashed", {"s": "1\n"}, {"s": "2\n"})
    origin.git("merge", "-q", "merged")
    branch(origin, "open", {"o": "1"}, {"hunter2-hunter2": "2"}, env=by(days_ago=2))
    origin.git("merge", "-q", "--squash", "squashed")
    origin.commit("Squash")
    engine.mirrors.fetcher.listeners.clear()
    return await mirror_of(engine, origin)


@pytest.fixture
def read_anew(monkeypatch):
    """Read as a new process would, and give the branches and how many of them were compared."""
    compared = []
    read_history = branches.read_branch_history

    def counting(repository, head, tips):
        compared.extend(tips)
        return read_history(repository, head, tips)

    async def read(repository, days=30, secrets=()):
        compared.clear()
        found = await branches.BranchReader(days, Redactor(secrets)).read(repository)
        return found, len(compared)

    monkeypatch.setattr(branches, "read_branch_history", counting)
    return read


def distances(found):
    return {one.name: (one.ahead, one.behind) for one in found.active}


async def test_a_new_process_compares_only_what_has_moved(mirror, origin, read_anew):
    found, compared = await read_anew(mirror)
    assert (distances(found), found.merged, compared) == ({"open": (2, 1)}, 2, 3)
    assert await read_anew(mirror) == (found, 0)

    branch(origin, "open", {"o": "3"}, start="open")
    found, compared = await read_anew(await fetched(mirror))
    assert (distances(found), compared) == ({"open": (3, 1)}, 1)

    origin.commit("Move on", {"later": "1"})
    found, compared = await read_anew(await fetched(mirror))
    assert (distances(found), compared) == ({"open": (3, 2)}, 3)


async def test_new_settings_formats_and_depths_get_no_stale_answer(mirror, read_anew, monkeypatch):
    found, _ = await read_anew(mirror, days=1)
    assert (found.active, found.inactive) == ((), 1)

    await read_anew(mirror)
    found, _ = await read_anew(mirror, secrets=["hunter2-hunter2"])
    assert found.active[0].commit.subject == "Change [redacted]"
    assert "hunter2" not in (mirror.path / "gofer.branches").read_text()

    monkeypatch.setattr(branches, "_STANDINGS_FORMAT", 0)
    assert (await read_anew(mirror))[1] == 3

    (mirror.path / "shallow").write_text(f"{found.active[0].commit.sha}\n")
    found, _ = await read_anew(mirror)
    assert distances(found) == {"open": (1, None)}


async def test_a_damaged_or_unwritable_file_only_costs_time(mirror, read_anew):
    first = await read_anew(mirror)
    file = mirror.path / "gofer.branches"
    stored = file.read_bytes()
    for damaged in (b"\xff", stored[:-9], stored.replace(b"], 1, ", b"], 7, ")):
        file.write_bytes(damaged)
        assert await read_anew(mirror) == first

    file.unlink()
    file.mkdir()
    names = set(mirror.path.iterdir())
    assert await read_anew(mirror) == first
    assert set(mirror.path.iterdir()) == names


async def test_nothing_is_stored_in_a_checkout(make_repo, new_context, read_anew):
    repo = make_repo("web")
    branch(repo, "open", {"o": "1"})
    [checkout] = (await new_context()).scope.repositories
    files = set(repo.path.rglob("*"))

    found, _ = await read_anew(checkout)

    assert distances(found) == {"open": (1, 0)}
    assert set(repo.path.rglob("*")) == files
