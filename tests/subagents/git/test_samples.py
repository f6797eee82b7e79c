from subagents.git.samples import create_samples
from tests.support.repos import Repo


def test_the_samples_have_a_story_and_touch_no_other_repository(
    tmp_path, set_env, monkeypatch, gofer
):
    own = Repo.create(tmp_path / "own")
    before = own.git("log", "--all", "--format=%H")
    with monkeypatch.context() as shell:
        shell.setenv("GIT_DIR", str(own.path / ".git"))
        set_env(GOFER_WORKSPACE=create_samples(tmp_path / "samples"))

    api, cli, docs, web = gofer("gitstatus", "--json").json["repos"]

    assert (api["branch"], api["ahead"], api["unstaged"]) == ("fix/refunds", 1, 1)
    assert (web["operation"], web["conflicts"]) == ("rebase", 1)
    assert [(one["ahead"], one["changed_files"]) for one in (cli, docs)] == [(0, 0), (0, 0)]
    assert own.git("log", "--all", "--format=%H") == before
