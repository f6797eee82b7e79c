from tests.support.clones import FILES, Origin, edited
from tests.support.mirrors import branch, bumps, by
from tests.support.repos import contents


def colliding(repo):
    branch(repo, "left", {"app.py": edited(at3="a"), "same.py": "x"}, env=by("Left"))
    branch(repo, "right", {"app.py": edited(at3="b"), "same.py": "x"}, env=by("Right", 1))


def test_text_gives_the_answer_first(gofer, make_repo):
    colliding(make_repo("api", FILES))

    assert gofer("radar").out.splitlines() == [
        "1 conflict",
        "Conflicts with left (by Left) in api",
        "  right (by Right): app.py",
        "",
        "Cannot see all the work of Left, Right, Test Author: pushed work only",
        "Compared 2 branches and snapshots in api.",
    ]


def test_the_default_branch_leads_bots_are_folded_and_overlaps_are_asked_for(gofer, make_repo):
    api = make_repo("api", FILES)
    bumps(api)
    branch(api, "upgrade", {"lock.json": "mine", "app.py": edited(at3="a")}, env=by("Left"))
    branch(api, "docs", {"lib/one.py": edited(FILES["lib/one.py"], at1="a")}, env=by("Right"))
    api.commit("Move on", {"app.py": "main", "lib/one.py": edited(FILES["lib/one.py"], at30="b")})

    brief, whole = gofer("radar").out.splitlines(), gofer("radar", "--overlaps").out.splitlines()

    assert brief[:6] == [
        "1 conflict · 10 with bots' branches · 1 clean overlap",
        "Conflicts with main (default branch) in api",
        "  upgrade (by Left): app.py",
        "Conflicts with upgrade (by Left) in api",
        "  10 branches of dependabot[bot]: lock.json",
        "",
    ]
    assert "--overlaps" in brief[-1]
    assert whole[5:7] == [
        "Overlaps with main (default branch) in api",
        "  docs (by Right): lib/one.py",
    ]
    overlaps = gofer("radar", "--json").json["overlaps"]
    assert (len(overlaps), overlaps[0]["b"]) == (57, "main")


def test_with_no_work_in_progress_nothing_is_called_free_of_conflicts(gofer, make_repo):
    api = make_repo("api")
    branch(api, "done", {"a.py": "1"}, {"b.py": "2"})
    api.git("merge", "--squash", "done"), api.commit("Squashed")
    assert gofer("radar").out.startswith("Nothing to compare\n")

    api.git("checkout", "--orphan", "pages"), api.commit("Unrelated")
    assert gofer("radar").out.startswith("Nothing could be checked\n")
    answer = gofer("radar", "--json").json
    assert (answer["compared"], answer["complete"]) == (0, False)


def test_a_card_says_when_its_branch_could_not_be_checked(gofer, make_repo):
    api = make_repo("api", FILES | {".gitattributes": "app.py merge=own\n"})
    api.git("config", "merge.own.driver", "true")
    branch(api, "left", {"app.py": "left"})
    branch(api, "right", {"app.py": "right"}, env=by(days_ago=1))
    api.git("checkout", "-q", "left")

    assert "Not checked: left with right in api: both change" in gofer("radar").out
    assert "Not everything could be checked for conflicts" in gofer("gitstatus").out


def test_a_mirror_that_cannot_be_fetched_gets_no_all_clear(gofer, tmp_path):
    origin = Origin.start(tmp_path)
    left = origin.laptop("Left")
    branch(left, "harmless", {"new.py": "x"}), left.git("push", "--all")
    gofer("repo", "add", origin.path)
    assert gofer("radar").out.startswith("No conflicts\n")

    origin.path.rename(tmp_path / "moved")
    assert gofer("radar").out.startswith("1 not checked")


def test_json_has_the_promised_keys_and_uses_no_model(model, gofer, make_repo):
    colliding(make_repo("api", FILES)), make_repo("empty", commit=False)

    ran = gofer("radar", "--json")

    files = {"files": ["app.py", "same.py"], "conflicts": ["app.py"]}
    assert ran.json["overlaps"] == [{"repo": "api", "a": "left", "b": "right"} | files]
    assert (ran.code, ran.json["unchecked"], model.requests) == (0, [], [])
    assert gofer("radar", "empty", "--json").json["overlaps"] == []


def test_a_broken_repository_is_never_shown_as_free_of_conflicts(gofer, make_repo):
    branch(make_repo("api"), "harmless", {"new.py": "x"})
    make_repo("broken").write({".git/HEAD": "garbage"})

    some, none = gofer("radar"), gofer("radar", "broken", "--json")

    assert some.out.startswith("1 not checked · the rest has no conflicts\n")
    assert [gofer("radar", it, "--json").json["complete"] for it in ("api", "*")] == [True, False]
    assert "Not checked: broken: its .git is damaged" in some.out
    assert (none.code, none.json["error"]) == (1, "No repository could be read.")


def test_a_mirrors_card_has_shared_work_and_removing_it_leaves_no_verdict(
    gofer, tmp_path, monkeypatch
):
    origin = Origin.start(tmp_path)
    left = origin.laptop("Left")
    branch(left, "other", {"app.py": "other"}), left.git("push", "--all")
    monkeypatch.chdir(left.write({"app.py": "left"}).path)
    gofer("share", "--yes"), gofer("repo", "add", origin.path), gofer("radar")

    assert "1 file: app.py · conflicts with other" in gofer("gitstatus").out
    [shared] = gofer("gitstatus", "--json").json["repos"][0]["shared"]
    assert (shared["name"], shared["branch"], shared["files"]) == ("Left", "main", ["app.py"])

    gofer("repo", "remove", "api")
    assert not any(b"app.py" in data for data in contents(tmp_path / "home").values())
