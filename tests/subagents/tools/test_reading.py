import os

import pytest

from subagents.core.events import FileTouched
from tests.support.repos import Repo
from tests.support.tools import Person, only, run_with

TOKEN = "ghp_" + "a1" * 18
KEY_LINE = "MIIEvQIBADANBg" + "kqhkiG9w0BAQEFAASC" * 3
KEY = f"-----BEGIN {'PRIVATE'} KEY-----\n{KEY_LINE}\n{KEY_LINE}\n-----END {'PRIVATE'} KEY-----\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_reads_the_same_however_it_was_saved(make_repo, new_context, encoding):
    make_repo("api", {"a.txt": "one\r\ncafé\r\n".encode(encoding)})
    async with run_with(await new_context()) as agent:
        assert await agent.ok("read_file", path="api/a.txt") == "1\tone\n2\tcafé"
    assert [(e.path, e.modified) for e in agent.heard(FileTouched)] == [("api/a.txt", False)]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
async def test_an_encoding_that_is_not_read_is_named(workspace, new_context, encoding):
    (workspace / "a.txt").write_text("one\n", encoding)
    async with run_with(await new_context()) as agent:
        result = await agent.call("read_file", path="a.txt")
    assert "UTF-32, or in UTF-16 without a byte order mark" in result.text


async def test_a_long_file_is_read_in_pages(workspace, new_context):
    (workspace / "log").write_text("".join(f"line {n}\n" for n in range(1, 1201)))
    async with run_with(await new_context()) as agent:
        first = await agent.ok("read_file", path="log")
        assert first.endswith("500\tline 500\n[700 more lines: go on with offset 501]")
        assert await agent.ok("read_file", path="log", offset=1200) == "1200\tline 1200"
        assert "only 1,200 lines" in (await agent.call("read_file", path="log", offset=1201)).text


@pytest.mark.parametrize(
    "path",
    [
        *("../outside", "api/../../outside", "{outside}", "api/out", "~/outside"),
        *("api/.env", "api/.ENV", "api/innocent", "api/.git/config", "api/meta/config"),
    ],
)
async def test_what_is_off_limits_is_neither_read_nor_searched(
    make_repo, new_context, tmp_path, path
):
    (outside := tmp_path / "outside").write_text("private words\n")
    api = make_repo("api", {".env": "NOTE=private words\n"})
    for link, target in {"out": outside, "innocent": ".env", "meta": ".git"}.items():
        (api.path / link).symlink_to(target)
    path = path.format(outside=outside)
    async with run_with(await new_context()) as agent:
        assert (await agent.call("read_file", path=path)).status == "denied"
        assert (await agent.call("grep", pattern="private", path=path)).status == "denied"
        assert await agent.ok("grep", pattern="private|repositoryformat") == "No line matches."
        assert ".env" not in await agent.ok("glob", pattern="**/*")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"path": "app.py"}, "There is no app.py. Paths start at the workspace, which holds api."),
        ({"path": "app.py"}, "which holds api. Try api/app.py."),
        ({"path": "api"}, "use list_files"),
        ({"path": "api/pipe"}, "not a regular file"),
        ({"path": "api/logo.png"}, "binary file"),
        ({"path": "api/logo.png/x"}, "Not a directory"),
        ({"path": "a\0b"}, "not a path"),
        ({"path": "\ud800"}, "path"),
        ({"file": "x"}, "file: there is no such argument. read_file takes: path, offset, limit"),
        ({"path": 3}, "path: Input should be a valid string"),
        ({"path": "x", "limit": 0}, "limit: Input should be greater"),
    ],
)
async def test_a_bad_call_is_explained(make_repo, new_context, arguments, said):
    os.mkfifo(make_repo("api", {"logo.png": b"\x89PNG\0\0\0\r"}).path / "pipe")
    async with run_with(await new_context()) as agent:
        result = await agent.call("read_file", **arguments)
    assert result.status == "error"
    assert said in result.text


async def test_secrets_in_ordinary_files_are_redacted_even_in_part(make_repo, new_context):
    files = {"app.py": f"a = '{TOKEN}'\n{KEY}b = 'plum-cake-77'\n", ".env": "DB_PASS=plum-cake-77"}
    make_repo("api", files)
    async with run_with(await new_context()) as agent:
        text = await agent.ok("read_file", path="api/app.py")
        text += await agent.ok("read_file", path="api/app.py", offset=3, limit=1)
        text += await agent.ok("grep", pattern=".")
    assert "6\tb = '[redacted]'" in text
    assert not any(secret in text for secret in (TOKEN, KEY_LINE, "plum-cake-77"))


async def test_searches_span_repositories_and_loose_files(make_repo, workspace, new_context):
    api = make_repo(
        "team/api", {"src/a.py": "needle\n", ".gitignore": "out/\n*.log\n", "old.py": ""}
    )
    api.write({"new.py": "x\nNeedle\n", "out/b.py": "needle\n", "run.log": "needle\n"})
    (api.path / "old.py").unlink()
    (workspace / "notes.py").write_text("needle\n")
    async with run_with(await new_context()) as agent:
        assert (await agent.ok("grep", pattern="(?i)ne+dle")).splitlines() == [
            "notes.py:1: needle",
            "team/api/new.py:2: Needle",
            "team/api/src/a.py:1: needle",
        ]
        for path, file in {"src": "src/a.py", "out": "out/b.py", "run.log": "run.log"}.items():
            found = await agent.ok("grep", pattern="needle", path=f"team/api/{path}")
            assert found == f"team/api/{file}:1: needle"
        everything = await agent.ok("glob", pattern="*.py")
        assert everything.splitlines() == ["notes.py", "team/api/new.py", "team/api/src/a.py"]
        assert await agent.ok("glob", pattern="team/api/*.{py,rs}") == "team/api/new.py"
        assert await agent.ok("list_files") == "notes.py\nteam/"
        assert (await agent.call("grep", pattern="(")).status == "error"
        assert (await agent.call("grep", pattern="x", path="nowhere")).status == "error"


async def test_a_workspace_that_is_the_repository_has_no_prefix(workspace, new_context):
    Repo.create(workspace, {"src/a.py": "needle\n" * 150})
    async with run_with(await new_context()) as agent:
        lines = (await agent.ok("grep", pattern="needle")).splitlines()
        assert await agent.ok("list_files", path=".") == "src/"
    assert (lines[0], len(lines)) == ("src/a.py:1: needle", 101)
    assert "There are more" in lines[-1]


async def test_a_broken_repository_is_named_not_passed_over(make_repo, new_context):
    make_repo("api")
    (make_repo("web").path / ".git/index").write_bytes(b"rubbish")
    async with run_with(await new_context()) as agent:
        found = await agent.ok("glob", pattern="*.md")
    assert found.startswith("api/README.md\n[web was not searched: index unreadable")


async def test_other_repositories_do_not_exist_in_a_bound_channel(
    make_repo, workspace, new_context
):
    api = make_repo("team/api", {"a.py": "needle\n"})
    make_repo("team/payroll", {"b.py": "needle\n"})
    (workspace / "notes.py").write_text("needle\n")
    (api.path / "link").symlink_to("../payroll/b.py")
    context = await new_context()
    async with run_with(context, scope=only(context, "team/api")) as agent:
        assert await agent.ok("list_files") == "team/"
        assert await agent.ok("list_files", path="team") == "api/"
        assert await agent.ok("grep", pattern="needle") == "team/api/a.py:1: needle"
        assert await agent.ok("glob", pattern="*.py") == "team/api/a.py"
        for path in ("team/payroll/b.py", "team/nothing/b.py", "notes.py", "team/api/link"):
            result = await agent.call("read_file", path=path)
            assert result.text.startswith(f"There is no {path}.")


async def test_gofers_home_is_hidden_inside_the_workspace(workspace, set_env, new_context):
    Repo(workspace).write({"state/gofer.toml": "# needle\n"})
    set_env(GOFER_HOME=workspace / "state")
    async with run_with(await new_context()) as agent:
        assert await agent.ok("list_files") == "The folder is empty."
        assert await agent.ok("grep", pattern="needle") == "No line matches."
        assert (await agent.call("read_file", path="state/gofer.toml")).status == "error"


async def test_a_rule_about_reading_holds_for_searches_and_errands(make_repo, set_env, new_context):
    make_repo("api", {"hr/pay.csv": "needle\n", "legal/deal.md": "needle\n", "a.py": "needle\n"})
    make_repo("web")
    set_env(GOFER_DENY="read_file(api/hr)", GOFER_ASK="Read(**/legal/**)")
    async with run_with(await new_context(), approver=(person := Person())) as agent:
        assert (await agent.call("read_file", path="api/HR/pay.csv")).status == "denied"
        assert await agent.ok("grep", pattern="needle") == "api/a.py:1: needle"
        assert await agent.ok("list_files", path="api") == "a.py"
        assert not person.asked
        assert "deal.md:1" in await agent.ok("grep", pattern="needle", path="api/legal")
        assert len(person.asked) == 1


async def test_grep_shows_the_lines_around_with_their_indentation(make_repo, new_context):
    code = "def f():\r\n    a = 1\r\n\tb = 1\r\n    return\r\n\r\nx\r\nc = 1\r\n"
    make_repo("api", {"a.py": code})
    async with run_with(await new_context()) as agent:
        assert await agent.ok("grep", pattern="a = ") == "api/a.py:2:     a = 1"
        assert (await agent.ok("grep", pattern="= 1", context=1)).splitlines() == [
            "api/a.py-1- def f():",
            "api/a.py:2:     a = 1",
            "api/a.py:3: \tb = 1",
            "api/a.py-4-     return",
            "api/a.py-6- x",
            "api/a.py:7: c = 1",
        ]


@pytest.mark.parametrize(
    ("glob", "paths"),
    [
        ("*.py", ["api/src/b.py"]),
        ("src/**/*.{py,rs}", ["api/src/b.py", "api/src/c.rs"]),
        ("api/src/*.rs", ["api/src/c.rs"]),
        ("!*.txt", ["api/src/b.py", "api/src/c.rs"]),
        ("*.go", ["No line matches in *.go."]),
    ],
)
async def test_files_that_the_glob_leaves_out_do_not_use_up_the_limit(
    make_repo, new_context, glob, paths
):
    make_repo("api", {"a.txt": "needle\n" * 500, "src/b.py": "needle\n", "src/c.rs": "needle\n"})
    async with run_with(await new_context()) as agent:
        found = await agent.ok("grep", pattern="needle", glob=glob)
    assert [line.partition(":")[0] for line in found.splitlines()] == paths


async def test_much_context_is_cut_with_a_note(make_repo, new_context):
    make_repo("api", {"a.txt": ("needle\n" + "some other words\n" * 50) * 90})
    async with run_with(await new_context()) as agent:
        found = await agent.ok("grep", pattern="needle", context=10**9)
    assert len(found) < 30_100 and "There are more" in found


@pytest.mark.parametrize("filler", ["a;", "é;", f"{TOKEN};"])
async def test_a_match_far_into_a_line_is_shown_and_can_be_read(make_repo, new_context, filler):
    make_repo("api", {"app.js": f"\n{filler * 2500}before(needle, 42){filler * 2500}\nend\n"})
    async with run_with(await new_context()) as agent:
        found = await agent.ok("grep", pattern=r"ne+dle\K,")
        column = int(found.removesuffix("]").rpartition("[from column ")[2])
        read = await agent.ok("read_file", path="api/app.js", offset=2, column=column)
    assert found.startswith("api/app.js:2: …") and len(found) < 300
    assert "before(needle, 42)" in found and "before(needle, 42)" in read[:120]
    assert read.endswith(f"go on with offset 2, column {column + 2000}]\n3\tend")
    assert "a1a1" not in found + read


async def test_a_long_line_is_read_in_pages_that_never_split_a_secret(workspace, new_context):
    line = f"{'x ' * 995}{TOKEN} {'y ' * 9000}{KEY}".replace("\n", "\\n")
    (workspace / "data").write_text(line)
    async with run_with(await new_context()) as agent:
        columns = range(1, 20_002, 2000)
        pages = [await agent.ok("read_file", path="data", column=column) for column in columns]
        beyond = await agent.call("read_file", path="data", column=30_000)
    text = "".join(page.removeprefix("1\t").removeprefix("…").partition("…")[0] for page in pages)
    assert text == f"{'x ' * 995}[redacted] {'y ' * 9000}[redacted]\\n"
    assert beyond.text == "Line 1 has only 20,013 characters."


async def test_context_and_globs_show_no_secret_and_no_guarded_file(
    make_repo, set_env, new_context
):
    files = {".env": "NOTE=needle\n", "hr/pay.py": "needle\n", "a.py": f"{TOKEN}\nneedle\n{KEY}"}
    make_repo("api", files)
    set_env(GOFER_DENY="read_file(api/hr)")
    async with run_with(await new_context()) as agent:
        found = await agent.ok("grep", pattern="needle", context=2, glob="{.env,*.py}")
    assert found.splitlines() == [
        "api/a.py-1- [redacted]",
        "api/a.py:2: needle",
        "api/a.py-3- [redacted]",
        "api/a.py-4- ",
    ]


async def test_a_match_beyond_what_is_read_of_a_file_is_still_shown(workspace, new_context):
    (workspace / "log").write_text(f"{'. ' * 500}\n" * 16_100 + "needle\n")
    async with run_with(await new_context()) as agent:
        found = await agent.ok("grep", pattern="needle", context=1)
    assert found.startswith("log:16101: needle\n[log is too large")
