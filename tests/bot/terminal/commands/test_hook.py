import os
import subprocess

import pytest

from tests.support.model_server import Say
from tests.support.repos import contents

DRAFT = {"type": "fix", "subject": "retry webhooks"}
TOKEN = "ghp_" + "a1B2" * 9
SHELL_HOOK = '#!/bin/sh\necho "Seen-by: $(basename "$0")" >>"$1"\nexit 0\n'
OTHER_HOOK = '#!/usr/bin/env python3\nimport sys\nopen(sys.argv[1], "a").write("Seen-by: python")\n'


@pytest.fixture(autouse=True)
def cold(set_env):
    set_env(GOFER_WARM="false")


def commit(repo, *arguments):
    """With an editor that types a line if it is shown no message, and keeps what it saw."""
    editor = (
        f'edit() {{ cp "$1" {repo.path}.seen; grep -q "^fix" "$1" || echo typed >>"$1"; }}; edit'
    )
    repo.git("commit", "-q", *arguments, env={"GIT_EDITOR": editor})
    return repo.git("log", "-1", "--format=%B")


def put_hook(repo, path, text):
    (repo.write({path: text}).path / path).chmod(0o755)


def test_commit_opens_with_a_message_for_exactly_what_is_committed(
    gofer, model_server, set_env, make_repo
):
    set_env(**model_server.settings("openai"))
    api = make_repo("api", {"a.py": "a\n", "b.py": "b\n"})
    api.stage({"b.py": "not in this commit\n"}).write({"a.py": f"key = '{TOKEN}'\n"})
    api.git("config", "core.hooksPath", "my hooks"), api.git("config", "core.commentChar", ";")
    put_hook(api, "my hooks/prepare-commit-msg", SHELL_HOOK)
    model_server.will(DRAFT)

    assert "core.hooksPath" in gofer("hook", "install", "--timeout", "170").err
    message = commit(api, "a.py")

    assert message == "fix: retry webhooks\n\nSeen-by: prepare-commit-msg"
    assert "; gofer: a.py:1 seems to add a secret" in api.path.with_suffix(".seen").read_text()
    assert "not in this commit" not in model_server.requests[0].text


def test_merges_amends_and_given_messages_are_left_alone(gofer, model, make_repo):
    api = make_repo("api")
    api.git("switch", "-qc", "side"), api.commit("Side", {"side.py": "x\n"})
    api.git("switch", "-q", "main"), api.stage({"a.py": "x\n"})
    gofer("hook", "install")

    assert commit(api, "-m", "mine") == "mine"
    assert commit(api.stage({"b.py": "x\n"}), "--amend", "--no-edit") == "mine"
    api.git("merge", "--no-edit", "side")

    assert api.git("log", "-1", "--format=%B") == "Merge branch 'side'"
    assert model.requests == []


def test_with_no_key_the_commit_goes_on(gofer, make_repo):
    api = make_repo("api").stage({"a.py": "x\n"})
    gofer("hook", "install")

    assert commit(api) == "typed"


def test_a_slow_model_is_given_up_on(gofer, model, make_repo, monkeypatch, tmp_path):
    monkeypatch.chdir(make_repo("api").stage({"a.py": "x\n"}).path)
    monkeypatch.setattr("signal.alarm", lambda seconds: 0)  # pytest's time limit uses the alarm.
    (file := tmp_path / "message").write_text("# Git's words\n")
    model.will(Say(output=DRAFT, delay=100))

    ran = gofer("hook", "run", "--timeout", "1", file)

    assert (ran.code, file.read_text()) == (0, "# Git's words\n")
    assert "took over 1 s" in ran.err


@pytest.mark.parametrize("existing", [None, SHELL_HOOK, OTHER_HOOK])
def test_installing_twice_and_removing_leaves_things_as_they_were(gofer, make_repo, existing):
    api = make_repo("api")
    if existing:
        put_hook(api, ".git/hooks/prepare-commit-msg", existing)
    before = contents(api.path)

    gofer("hook", "install"), gofer("hook", "install")
    assert (api.path / ".git/hooks/prepare-commit-msg").read_text().count("hook run") == 1
    assert ("Seen-by" in commit(api, "--allow-empty", "-m", "mine")) == bool(existing)
    assert gofer("hook", "remove").out.startswith("Removed")

    hooks = {path: data for path, data in before.items() if path.parent.name == "hooks"}
    assert contents(api.path / ".git/hooks") == hooks
    assert gofer("hook", "remove").out.startswith("Gofer was not in")


def test_a_linked_hook_keeps_its_target_and_its_veto(gofer, make_repo):
    api = make_repo("api")
    put_hook(api, "shared.sh", "#!/bin/sh\nexit 3\n")
    hook = api.path / ".git/hooks/prepare-commit-msg"
    hook.parent.mkdir()
    hook.symlink_to("../../shared.sh")

    gofer("hook", "install")

    assert subprocess.run([hook, "file", "message"]).returncode == 3
    assert (api.path / "shared.sh").read_text() == "#!/bin/sh\nexit 3\n"


def test_hooks_that_are_switched_off_are_reported(gofer, make_repo):
    make_repo("api").git("config", "core.hooksPath", os.devnull)

    ran = gofer("hook", "install")

    assert (ran.code, "switched off" in ran.err) == (2, True)


def test_among_many_repositories_it_goes_in_the_one_that_you_are_in(gofer, make_repo, monkeypatch):
    api, web = make_repo("api"), make_repo("web")
    monkeypatch.chdir(web.path)

    assert gofer("hook", "install").code == 0

    assert (web.path / ".git/hooks/prepare-commit-msg").exists()
    assert not (api.path / ".git/hooks/prepare-commit-msg").exists()
    assert gofer("hook", "remove").out.startswith("Removed")


def set_up_husky(repo):
    """As husky 9 does at each `npm install`: stubs that give the team's scripts to sh."""
    repo.git("config", "core.hooksPath", ".husky/_")
    stub = '#!/bin/sh\n[ ! -f .husky/${0##*/} ] || sh -e .husky/${0##*/} "$@"\n'
    put_hook(repo.write({".husky/_/.gitignore": "*"}), ".husky/_/prepare-commit-msg", stub)


@pytest.mark.parametrize("theirs", [{}, {".husky/prepare-commit-msg": 'echo Seen >>"$1"'}])
def test_it_survives_huskys_reinstall_and_opts_no_colleague_in(gofer, make_repo, tmp_path, theirs):
    api = make_repo("api", {"a.py": "x\n"} | theirs)
    set_up_husky(api)
    gofer("hook", "install"), gofer("hook", "install")
    set_up_husky(api)
    (own := api.path / ".git/hooks/prepare-commit-msg.gofer").write_text(
        own.read_text().replace('"$gofer_program" hook run', 'echo fix: proposed >>"$1" #')
    )

    assert commit(api.stage()).split("\n") == ["fix: proposed", *["Seen"] * len(theirs)]
    set_up_husky(colleague := api.clone(tmp_path / "colleague"))
    assert "proposed" not in commit(colleague, "--allow-empty")
    assert "/gofer" not in (colleague.path / ".husky/prepare-commit-msg").read_text()

    gofer("hook", "remove")
    assert api.git("diff", "HEAD~") == "" and not own.exists()


def test_the_hook_follows_the_style_set_for_the_name_that_gofer_shows(
    gofer, model, make_repo, monkeypatch, tmp_path
):
    monkeypatch.chdir(make_repo("team/api").stage({"a.py": "x\n"}).path)
    monkeypatch.setattr("signal.alarm", lambda seconds: 0)
    (tmp_path / "home").mkdir()
    (tmp_path / "home/gofer.toml").write_text('[repos."team/api"]\ncommit_style = "history"\n')
    (file := tmp_path / "message").write_text("\n")
    model.will(DRAFT)

    gofer("hook", "run", file)

    assert file.read_text() == "Retry webhooks\n\n"
