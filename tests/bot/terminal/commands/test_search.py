from tests.support.reading import TOKEN, searcher, worst_dollars

HOOKS = "import time\n\ndef retry_webhook(hook):\n    time.sleep(backoff(hook))\n"


def test_the_model_picks_words_and_lines_and_the_file_gives_the_snippet(
    each_model, gofer, make_repo
):
    make_repo("api", {"src/hooks.py": HOOKS}), make_repo("web", {"app.js": "// no retry here\n"})
    each_model.handler = searcher(["RETRY", "backoff"], "def retry", "backoff")

    ran = gofer("search", "where do we retry?", "--json")

    assert [(one["path"], one["line"], one["snippet"]) for one in ran.json["matches"]] == [
        ("api/src/hooks.py", 3, "def retry_webhook(hook):"),
        ("api/src/hooks.py", 4, "time.sleep(backoff(hook))"),
    ]
    assert (ran.json["read"], ran.json["usage"]["model_calls"]) == ("api, web", 2)


def test_ignored_binary_and_secret_files_never_reach_the_model(model, gofer, make_repo, tmp_path):
    api = make_repo("api", {".gitignore": "out/\n", ".env": "NEEDLE=hidden-one\n"})
    api.write({"out/needle.txt": "needle hidden-two", "needle.bin": b"\0\0needle hidden-three\0"})
    api.write({"new.py": f"needle = '{TOKEN}'\n"})
    (tmp_path / "outside").write_text("needle hidden-four")
    (api.path / "needle-out").symlink_to(tmp_path / "outside")
    (api.path / "needle-env").symlink_to(".env")
    model.handler = searcher(["needle"], "needle")

    ran = gofer("search", "needle")

    assert ran.out == "api/new.py:1: needle = '[redacted]'\n"
    assert "hidden" not in model.requests[1].text


def test_a_line_that_was_not_offered_is_dropped(model, gofer, make_repo):
    make_repo("api", {"a.py": "needle\n"})
    model.will({"terms": ["needle"]}, {"best": [40]}, {"best": [99, 1, 1, 0, -1]})

    assert gofer("search", "needle").out == "api/a.py:1: needle\n"


def test_no_hit_takes_one_call_and_names_the_terms(model, gofer, make_repo):
    make_repo("api")
    model.will({"terms": ["--output=x", "a(b", "two\nlines"]})

    ran = gofer("search", "anything")

    assert (ran.code, len(model.requests)) == (0, 1)
    assert ran.out.startswith("No matches. Searched for: --output=x, a(b")


def test_a_branch_is_searched_in_a_repository_with_no_working_tree(
    model, gofer, make_repo, workspace
):
    origin = make_repo("../origin")
    origin.git("switch", "-qc", "next")
    origin.commit("Add", {"hooks.py": HOOKS})
    origin.git("switch", "-q", "main")
    origin.clone(workspace / "api.git", "--bare")
    model.handler = searcher(["retry"], "retry")

    ran = gofer("search", "retry", "--branch", "next")

    assert "hooks.py:3: def retry_webhook" in ran.out
    assert "at next." in ran.err
    assert gofer("search", "retry", "--branch", "nope").code == 2


def test_a_file_is_found_by_its_name(model, gofer, make_repo):
    make_repo(".", {"deploy/Dockerfile": "\nFROM python\n"})
    model.handler = searcher(["dockerfile"], "FROM")

    assert gofer("search", "the image?").out == "deploy/Dockerfile:2: FROM python\n"


def test_a_rare_term_survives_thousands_of_common_hits_within_a_cent(model, gofer, make_repo):
    common = {f"a{n}.py": "item = item_of(everything, else_too)\n" * 40 for n in range(80)}
    make_repo("api", common | {"z.py": "def refund(item):\n"})
    model.will({"terms": []})
    model.handler = searcher(["item", "refund"], "refund")

    ran = gofer("search", "refund of an item")

    assert ran.out == "api/z.py:1: def refund(item):\n"
    assert "--thorough reads more (about $0.02" in ran.err
    assert worst_dollars(model.requests) < 0.01


def test_an_edit_misses_the_cache_and_escape_codes_do_not_reach_the_terminal(
    model, gofer, make_repo
):
    api = make_repo("api", {"a.txt": "needle one\n"})
    model.handler = searcher(["needle"], "needle")
    gofer("search", "needle")
    assert gofer("search", "needle", "--json").json["usage"]["cached"]

    api.write({"a.txt": "\nneedle \x1b]0;title\x07\x1b[2Jtwo\x1bc\r\n"})

    assert gofer("search", "needle").out == "api/a.txt:2: needle two\\x1bc\n"


def test_a_broken_repository_is_not_reported_as_no_matches(model, gofer, make_repo):
    make_repo("api").write({".git/index": "garbage"})
    model.will({"terms": ["needle"]})

    ran = gofer("search", "needle", "--json")

    assert ran.code == 1
    assert "Could not read api: index unreadable" in ran.json["error"]
