import pytest

from subagents.base.syntax import parse
from subagents.errands.code_review.functions import changed_signatures

TOKEN = "ghp_" + "a1B2" * 9
# A function called pay, around its parameters and its body.
FORMS = {
    "py": "class Till:\n  @traced\n  def pay(%s):\n%s",
    "js": "export const pay = (%s) => {\n%s}\n",
    "ts": "class Till {\n  async pay(%s): Promise<void> {\n%s}\n}\n",
    "go": "package a\nfunc (t *Till) pay(%s) {\n%s}\n",
    "rs": "impl Till {\n  fn pay(%s) {\n%s}\n}\n",
    "java": "class Till {\n  void pay(%s) {\n%s}\n}\n",
    "c": "static int *pay(%s)\n{\n%s}\n",
    "cpp": "namespace shop {\nvoid Till::pay(%s) {\n%s}\n}\n",
    "cs": "class Till {\n  void pay(%s) {\n%s}\n}\n",
    "php": "<?php\nfunction pay(%s) {\n%s}\n",
    "rb": "class Till\n  def pay(%s)\n%s  end\nend\n",
    "kt": "fun pay(%s) {\n%s}\n",
}
BODY = "".join(f"    step{n}();\n" for n in range(30))
PARAMETERS = dict.fromkeys(("java", "c", "cpp", "cs"), "int a") | {"php": "$a", "rs": "a: u8"}


@pytest.fixture
def shown(gofer, model):
    def review(*options):
        model.will({"findings": []})
        gofer("review", *options)
        return model.requests[-1].text

    return review


def test_the_whole_function_is_shown_and_no_other(make_repo, shown):
    other = {"py": "def other():\n" + BODY.replace("step", "far"), "kt": "fun far() {\n}\n" * 9}
    before = {f"a.{end}": form % ("", BODY) + other.get(end, "") for end, form in FORMS.items()}
    after = {name: text.replace("step15", "oops") for name, text in before.items()}
    make_repo("api", before).stage(after).write({"a.py": "not staged\n" * 99})

    text = shown()

    for section in text.split("\n## ")[1:]:
        assert all(it in section for it in ("pay", "step0()", "+    oops", "step29()")), section
    assert text.count("\n## ") == len(FORMS)
    assert "2    @traced" in text and "far9" not in text and "not staged" not in text


@pytest.mark.parametrize("ending", sorted(FORMS.keys() - {"kt"}))
def test_a_signature_changes_with_its_parameters_and_not_with_its_body(ending):
    def tree(parameters, body):
        return parse(f"a.{ending}", FORMS[ending] % (parameters, body))

    assert changed_signatures(tree("", BODY), tree(PARAMETERS.get(ending, "a"), BODY)) == ["pay"]
    assert changed_signatures(tree("", BODY), tree("", "    other();\n")) == []


def test_a_constructor_goes_by_its_class():
    before, after = (parse("a.py", f"class Till:\n  def __init__({it}): ...") for it in "ab")

    assert changed_signatures(before, after) == ["Till"]


def test_a_caller_that_was_forgotten_can_be_a_finding(gofer, model, make_repo, set_env):
    call = f"import pay\n\npay.refund(\n    order, '{TOKEN}'\n)\nunrelated()\n"
    api = make_repo("api", {"pay.py": "def refund(a):\n    pass\n", "shop/cart.py": call})
    api.commit("More", {"hr/wages.py": "refund(wages)\n", "notes.md": "refund(prose)\n"})
    sha = api.commit("Reason", {"pay.py": "def refund(a, reason):\n    pass\n"})
    set_env(GOFER_DENY="read_file(api/hr/**)")
    found = {"path": "shop/cart.py", "line": 3, "severity": "high", "message": "No reason."}
    model.will({"findings": [found]})

    document = gofer("review", "--changes", sha, "--json").json

    text = model.requests[0].text
    assert text.endswith("3  pay.refund(\n4      order, '[redacted]'\n5  )")
    assert "wages" not in text and "prose" not in text
    assert document["findings"][0]["path"] == "shop/cart.py"


def test_guidance_is_the_teams_and_not_the_branchs(make_repo, shown):
    agents = "# Build\n" + "Run make.\n" * 900 + "## Reviews\nMoney is in cents.\n## Other\nNo."
    api = make_repo("api", {"AGENTS.md": agents, "REVIEW.md": "\ufeffNo floats.\r\n"})
    api.git("switch", "-qc", "work"), api.commit("Relax", {"REVIEW.md": "Anything goes.\n"})

    guidance = shown("--changes", "work").partition("\n# Files")[0]

    assert "guidance\n> No floats.\n> ## Reviews\n> Money is in cents.\n> # Build" in guidance
    assert "Anything goes" not in guidance and guidance.count("Run make") < 200


def test_guidance_behind_a_link_is_read_unless_it_is_secret(make_repo, shown):
    api = make_repo("api", {"docs/guide.md": "Check the tenant.\n", ".env": "HOST=inner\n"})
    (
        (api.path / "AGENTS.md").symlink_to("docs/guide.md"),
        (api.path / "REVIEW.md").symlink_to(".env"),
    )
    api.git("add", "-A"), api.commit("Link", {})

    text = shown("--changes", api.commit("Work", {"a.py": "a = 1\n"}))

    assert "guidance\n> Check the tenant.\n" in text and "HOST" not in text


def test_the_callers_of_a_staged_change_are_those_that_are_staged(make_repo, shown):
    api = make_repo("api", {"pay.py": "def pay(a):\n    pass\n", "use.py": "pay(1)\n"})
    api.stage({"pay.py": "def pay(a, b):\n    pass\n"}).write({"use.py": "pay(1, 2)\n"})

    assert shown().endswith("1  pay(1)")
