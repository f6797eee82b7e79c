import pytest

from subagents.inputs.files import Files


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("app.py", b"code\n"),
        ("src/../app.py", b"code\n"),
        ("alias", b"code\n"),
        *((path, None) for path in (".env", "to-env", "hr/pay", "to-pay", ".git/HEAD", "to-git")),
        *((path, None) for path in ("../beside", "out", "home/gofer.toml", "src", "gone", "a\0")),
    ],
)
async def test_a_path_is_judged_by_where_it_leads_too(
    make_repo, workspace, set_env, new_context, path, content
):
    files = {"app.py": "code\n", "src/a": "", ".env": "A=b", "hr/pay": "1", "home/gofer.toml": ""}
    api = make_repo("api", files)
    (workspace / "beside").write_text("other")
    links = {"alias": "app.py", "to-env": ".env", "to-pay": "hr/pay", "to-git": ".git/HEAD"}
    for link, target in (links | {"out": "../beside"}).items():
        (api.path / link).symlink_to(target)
    set_env(GOFER_DENY="read_file(api/hr)", GOFER_HOME=api.path / "home")
    context = await new_context()

    assert await Files.of(context, context.scope.repositories[0]).read(path, 100) == content


async def test_files_at_a_commit_are_guarded_alike(make_repo, set_env, new_context):
    make_repo("api", {"app.py": "code\n", ".env": "A=b", "hr/pay": "1"})
    set_env(GOFER_DENY="read_file(api/hr)")
    context = await new_context()
    files = Files.of(context, await context.scope.repositories[0].at("main"))

    read = [await files.read(path, 100) for path in ("app.py", ".env", "hr/pay", "x/../hr/pay")]

    assert read == [b"code\n", None, None, None]
