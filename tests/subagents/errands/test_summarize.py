from dataclasses import replace

import pytest

from subagents.base.errors import GoferError
from subagents.errands.summarize import ERRAND, SummaryRequest


async def test_a_workspace_file_is_read_by_its_path(model, make_repo, new_context, workspace):
    make_repo("api", {"docs/plan.md": "Ship on Friday."}), make_repo("web")
    (workspace / "notes.txt").write_text("Loose notes.")
    model.handler = lambda request: {"summary": request.text.splitlines()[-1]}
    context = await new_context()

    plan = await ERRAND.run(context, SummaryRequest(file="api/docs/plan.md", prompt="Be terse."))
    notes = await ERRAND.run(context, SummaryRequest(file=str(workspace / "notes.txt")))

    assert (plan.result.summary, plan.result.read) == ("Ship on Friday.", "api/docs/plan.md")
    assert (notes.result.summary, notes.result.read) == ("Loose notes.", "notes.txt")
    assert model.requests[0].text.startswith("Be terse.")


@pytest.mark.parametrize(
    "path", ["../out.txt", "api/link", "api/.git/config", "web/README.md", "api/../web/README.md"]
)
async def test_a_file_that_the_caller_may_not_see_does_not_exist(
    model, make_repo, new_context, tmp_path, path
):
    api, _ = make_repo("api"), make_repo("web")
    (tmp_path / "out.txt").write_text("private")
    (api.path / "link").symlink_to(tmp_path / "out.txt")
    context = await new_context()
    if "web" in path:
        only_api = context.scope.repositories[:1]
        context = replace(
            context, scope=replace(context.scope, repositories=only_api, whole_workspace=False)
        )

    with pytest.raises(GoferError, match="There is no file"):
        await ERRAND.run(context, SummaryRequest(file=path))


@pytest.mark.parametrize(
    "path", ["api/hr/pay.txt", "hr/pay.txt", "api/link", "api/x/../hr/pay.txt"]
)
async def test_a_file_that_the_rules_deny_is_not_read(model, make_repo, new_context, path):
    (make_repo("api", {"hr/pay.txt": "private"}).path / "link").symlink_to("hr/pay.txt")
    context = await new_context()
    narrowed = context.permissions.narrowed(deny=["read_file(api/hr/**)"])

    with pytest.raises(GoferError, match="that may be read"):
        await ERRAND.run(replace(context, permissions=narrowed), SummaryRequest(file=path))
