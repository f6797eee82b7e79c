import subprocess
import sys
from datetime import datetime

from tests.support.clones import FILES
from tests.support.mirrors import branch, by

CONTRACT = (
    "name branch head upstream ahead behind operation staged unstaged untracked conflicts stashes "
    "insertions deletions commits error"
)


def test_json_has_the_contracts_keys(gofer, make_repo):
    make_repo("api")

    document = gofer("gitstatus", "--json").json

    [repo] = document["repos"]
    assert set(CONTRACT.split()) <= repo.keys()
    assert repo["commits"][0].keys() == {"sha", "subject", "author", "date"}
    assert datetime.fromisoformat(repo["commits"][0]["date"]).tzinfo
    assert document["usage"] == {
        "model": None,
        "model_calls": 0,
        "input_tokens": 0,
        "output_tokens": 0,
        "cost_usd": 0,
        "cached": False,
    }


def test_a_summary_names_the_unreadable_beside_the_rest(gofer, make_repo):
    make_repo("api").write({"new": ""}), make_repo("web")
    make_repo("infra").write({".git/index": "garbage"})

    assert gofer("gitstatus").out.splitlines() == [
        "3 repositories · 2 need attention",
        "api (main): 1 untracked",
        "infra: unreadable: index unreadable; move .git/index away and run git reset",
        "1 clean: web",
    ]
    alone = gofer("gitstatus", "infra", "--json")
    assert (alone.code, alone.json["error"]) == (1, "1 repository could not be read.")


def test_a_card_marks_conflicts_of_a_branch_with_unpushed_commits(gofer, make_repo, workspace):
    remote = make_repo("../remote", FILES)
    branch(remote, "refunds", {"lib/one.py": "left"}, env=by("Left"))
    branch(remote, "rounding", {"lib/one.py": "right"}, env=by("Right"))
    remote.commit("Move on", {"app.py": "main"})
    api = remote.clone(workspace / "api")
    api.git("checkout", "refunds")
    api.commit("Not pushed", {"app.py": "left"}, env=by("Left"))

    assert gofer("gitstatus").out.splitlines()[:2] == [
        "api · refunds · out of step",
        "conflicts with main, rounding",
    ]


def test_the_default_branch_is_marked_when_its_own_commits_conflict(gofer, make_repo, workspace):
    remote = make_repo("../remote", FILES)
    api = remote.clone(workspace / "api")
    remote.commit("Theirs", {"app.py": "theirs"}), api.commit("Mine", {"app.py": "mine"})
    api.git("fetch")

    assert "\nconflicts with origin/main\n" in gofer("gitstatus").out


def test_a_card_names_the_first_files_of_each_kind_but_no_guarded_one(gofer, make_repo, set_env):
    api = make_repo("api", FILES | {"pay/salaries.csv": "1"})
    branch(api, "side", {"app.py": "side"}), api.commit("Main", {"app.py": "main"})
    api.git("merge", "side", check=False), api.git("mv", "lib/one.py", "lib/a b c.py")
    api.write({"lib/a b c.py": "edited", 'pay/"new"': "", "pay/salaries.csv": "2", "a\nb": ""})
    api.write({f"n{number}": "" for number in range(6)}).git("add", 'pay/"new"')
    set_env(GOFER_DENY="read_file(api/pay)")

    assert gofer("gitstatus").out.splitlines()[3:7] == [
        "In conflict: app.py",
        "Staged: lib/a b c.py, a guarded file",
        "Changed: lib/a b c.py, a guarded file",
        r"Untracked: a\nb, n0, n1, n2, n3 and 2 more",
    ]


def test_a_commit_cannot_steer_the_terminal(gofer, make_repo):
    make_repo("api").commit("Clear \x1b[2J screen")

    assert r"Clear \x1b[2J screen" in gofer("gitstatus").out


def test_failures_are_json_too_with_the_right_exit_code(gofer, set_env):
    empty, unknown = gofer("gitstatus", "--json"), gofer("gitstatus", "--json", "--bogus")
    set_env(GOFER_WORKSPACE="/no/such/folder")
    misplaced = gofer("gitstatus", "--json")

    assert (empty.code, unknown.code, misplaced.code) == (1, 2, 2)
    assert "No git repository" in empty.json["error"]
    assert "--bogus" in unknown.json["error"]
    assert "GOFER_WORKSPACE" in misplaced.json["error"]


def test_a_subfolder_of_a_repository_means_that_repository(gofer, make_repo, monkeypatch):
    monkeypatch.chdir(make_repo("api", {"src/main.py": ""}).path / "src")
    monkeypatch.delenv("GOFER_WORKSPACE")

    assert gofer("gitstatus").out.startswith("api · main · clean")


def test_nothing_heavy_is_loaded_even_with_a_key_and_a_database(gofer, model, make_repo):
    make_repo("api"), make_repo("web")
    model.will({"paths": ["api"]})
    assert gofer("gitstatus", "the backend").code == 0
    program = (
        "import os, sys; from bot.terminal.app import run; os.environ.pop('GOFER_DATABASE_URL', 0);"
        "assert run(['gitstatus']) == 0; print(*sys.modules)"
    )

    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert not {"anthropic", "openai", "pydantic", "discord", "sqlalchemy", "rich"} & set(loaded)
