import shutil

from subagents.git import discovery
from subagents.git.discovery import Discovery


async def test_dependencies_links_and_great_depths_are_left_out(make_repo, statuses, workspace):
    for name in ["app", "app/plugin", "a/b/c/deep", "vendor"]:
        make_repo(name)
    for name in ["app/node_modules/lib", "app/vendor", "a/b/c/d/deeper", "../outside"]:
        make_repo(name)
    (workspace / "loop").symlink_to("loop")
    (workspace / "again").symlink_to(".")
    (workspace / "way-out").symlink_to("../outside")

    assert list(await statuses()) == ["a/b/c/deep", "app", "app/plugin", "vendor"]


async def test_a_workspace_that_is_a_repository_goes_by_its_folder(make_repo, statuses):
    make_repo("."), make_repo("workspace")

    assert list(await statuses()) == ["./workspace", "workspace"]


def test_a_later_walk_sees_what_came_and_went(make_repo, workspace, monkeypatch):
    monkeypatch.setattr(discovery, "_SETTLED_NANOSECONDS", 0)
    old = make_repo("team/old")
    (workspace / "team/new").mkdir()
    walker = Discovery(workspace, 4, exclude=workspace / "home")
    assert walker.walk().repositories == [old.path]

    new = make_repo("team/new")
    shutil.rmtree(old.path / ".git")

    assert walker.walk().repositories == [new.path]
