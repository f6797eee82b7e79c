from tests.support.repos import contents

NUMBERED = "".join(f"line {number}\n" for number in range(1, 41))


def finding(line, severity="high", path="pay.py"):
    return {
        "path": path,
        "line": line,
        "severity": severity,
        "message": f"Trouble on {line}.",
        "suggestion": "Mend it.",
    }


def test_findings_come_worst_first_and_only_from_the_diff(gofer, each_model, make_repo):
    make_repo("api", {"pay.py": NUMBERED}).stage({"pay.py": NUMBERED.replace("line 20", "oops")})
    real = [finding(19, "low"), finding(20, "Critical", "b/pay.py")]
    each_model.will({"findings": [*real, finding(2), finding(20, path="README.md")]})

    document = gofer("review", "--json").json

    assert document["findings"] == [finding(20, "critical"), finding(19, "low")]
    assert document["notices"] == ["Dropped 2 findings with no place in the diff."]
    assert "19  line 19\n-line 20\n20 +oops" in each_model.requests[0].text


def test_findings_that_all_have_no_place_are_not_a_clean_review_nor_cached(gofer, model, make_repo):
    make_repo("api").write({"pay.py": "x\n"})
    model.will({"findings": [finding(99)]}, {"findings": [finding(99)]}, {"findings": [finding(1)]})

    assert gofer("review").out == "Could not verify the model's 1 finding\n"
    second = gofer("review", "--json").json
    assert (second["reviewed"], second["unverified"]) == (False, 1)
    assert gofer("review", "--json").json["findings"] == [finding(1)]
    assert gofer("review", "--json").json["usage"]["cached"]


def test_no_findings_is_a_fine_answer(gofer, model, make_repo):
    make_repo("api").write({"a.py": "x\n"})
    model.will({"findings": []})

    ran = gofer("review")

    assert (ran.code, ran.out) == (0, "No findings\n")


def test_a_snippet_is_reviewed_by_its_own_lines(gofer, model, tmp_path):
    model.will({"findings": [finding(2, path="snippet")]})

    ran = gofer("review", "--file", "-", stdin="```python\na = 1\neval(b)\n```")

    assert ran.out == "1 finding: 1 high\n\nsnippet:2: high\n  Trouble on 2.\n  Fix: Mend it.\n"
    assert "2 +eval(b)" in model.requests[0].text


def test_a_lockfile_alone_is_not_called_clean(gofer, model, make_repo):
    make_repo("api").stage({"uv.lock": "x\n"})

    ran = gofer("review")

    assert (ran.out, model.requests) == ("Not reviewed: no changed line to read\n", [])
    assert "By name only: uv.lock (lockfile)." in ran.err


def test_the_summary_opens_and_style_notes_close(gofer, model, make_repo):
    make_repo("api").write({"pay.py": "a\nb\n"})
    again = finding(2, "low") | {"message": "Trouble on line 2."}
    model.will({"summary": "It pays. Twice.", "findings": [finding(1, "style"), again, finding(2)]})

    assert gofer("review").out.split("\n\n") == [
        "It pays. Twice.",
        "1 finding: 1 high; 1 style note",
        "pay.py:2: high\n  Trouble on 2.\n  Fix: Mend it.",
        "pay.py:1: style: Trouble on 1.\n",
    ]
    assert gofer("review", "--json").json["style_notes"] == [finding(1, "style")]


def test_a_finding_is_linked_once_its_commit_is_pushed(gofer, model, make_repo):
    api = make_repo("api")
    api.git("remote", "add", "origin", "git@github.com:acme/api.git")
    sha = api.commit("Pay", {"my pay.py": "x\n"})
    model.will({"findings": [finding(1, path="my pay.py")]})

    assert gofer("review", "--changes", sha, "--json").json["links"] == {}
    api.git("update-ref", "refs/remotes/origin/main", sha)
    url = f"https://github.com/acme/api/blob/{sha}/my%20pay.py#L1"
    assert url in gofer("review", "--changes", sha).out


def test_the_repositorys_settings_neither_run_nor_change_the_diff(
    gofer, model, make_repo, tmp_path
):
    trap = f"touch {tmp_path}/ran; cat"
    library = make_repo("../library", {"a.txt": "a\n", ".gitattributes": "* filter=x diff=x\n"})
    api = make_repo("api", {"pay.py": NUMBERED, ".gitattributes": "* filter=x diff=x\n"})
    api.git("submodule", "add", "-q", str(library.path), "library")
    api.commit("Add the library")
    api.write({"pay.py": NUMBERED.replace("line 20", "oops"), "library/a.txt": "b\n"})
    programs = ["diff.external", "diff.x.textconv", "diff.x.command", "filter.x.clean"]
    looks = {"diff.noprefix": "true", "diff.context": "0", "diff.submodule": "diff"}
    for key, value in (dict.fromkeys([*programs, "core.fsmonitor"], trap) | looks).items():
        api.git("config", key, value), api.git("-C", "library", "config", key, value)
    before = contents(api.path)
    model.will({"findings": []})

    gofer("review", "api")

    assert "# Files\npay.py +1 -1\n\n# Changes\n## pay.py\n" in model.requests[0].text
    assert "17  line 17" in model.requests[0].text
    assert not (tmp_path / "ran").exists()
    assert contents(api.path) == before


def test_an_untracked_link_is_not_followed(gofer, model, make_repo, tmp_path):
    (tmp_path / "private.txt").write_text("outside words\n")
    (make_repo("api").write({"a.py": "x\n"}).path / "link").symlink_to(tmp_path / "private.txt")
    model.will({"findings": []})

    assert "link (symbolic link)" in gofer("review").err
    assert "outside words" not in model.requests[0].text


def test_a_bare_clone_is_not_read_as_everything_deleted(gofer, model, make_repo, workspace):
    make_repo("../origin").clone(workspace / "api.git", "--bare")

    ran = gofer("review")

    assert (ran.code, "has no working tree" in ran.err) == (2, True)


def test_what_may_not_be_read_is_only_counted_even_once_renamed(gofer, model, make_repo, set_env):
    values = "".join(f"NAME_{number}=hidden{number}\n" for number in range(9))
    api = make_repo("api", {"hr/pay.csv": NUMBERED, "hr/staff.csv": "a\n", "prod.env": values})
    api.git("mv", "hr/pay.csv", "pay.csv"), api.git("mv", "prod.env", "prod.txt")
    api.stage({"pay.csv": f"{NUMBERED}hidden\n", "hr/staff.csv": "hidden\n", "a.py": "visible\n"})
    api.stage({"prod.txt": f"{values}MORE=hidden\n"})
    set_env(GOFER_DENY="read_file(api/hr/**)")
    model.will({"findings": []})

    ran = gofer("review")

    assert ran.err.count("a guarded file (not allowed to be read)") == 2
    assert ".csv" not in ran.err + model.requests[0].text
    assert "+visible" in model.requests[0].text
    assert "hidden" not in model.requests[0].text
