import pytest

from subagents.errands.git_commit_msg.commitlint import read_rules

RULES = "{ /* ours */ 'type-enum': [2, 'always', ['add', // new\n \"mend\",]], }"


@pytest.mark.parametrize(
    ("ending", "text"),
    [
        ("js", f"// module.exports = {{}}\r\nmodule.exports = {{ rules: {RULES} }};"),
        ("mjs", f"export default {{ 'rules': {RULES}, ignores: [(it) => it] }}"),
        ("cjs", f"const rules = {RULES}; const all = {{ rules }}; module.exports = all"),
        ("cjs", f"exports.rules = {RULES}"),
        ("mjs", f"export const all = {{ rules: {RULES} }}; export {{ all as default }}"),
        ("mts", f"export default defineConfig({{ rules: {RULES} }} satisfies UserConfig)"),
        ("cts", f"export = {{ rules: {RULES} }}"),
        (
            "ts",
            "import { RuleConfigSeverity, type UserConfig } from '@commitlint/types';\n"
            "const some = [`add`] as const;\n"
            "const all: UserConfig = { rules: {\n"
            "  'type-enum': [RuleConfigSeverity.Error, 'always', [...some, 'mend']],\n"
            "  'scope-enum': [RuleConfigSeverity.Disabled, 'always', find()],\n"
            "  'body-max-line-length': [2, 'always', Infinity] } };\n"
            "export default all;",
        ),
    ],
)
def test_literal_rules_are_read_however_they_are_exported(ending, text):
    rules = read_rules({f"commitlint.config.{ending}": text})

    assert (rules.get("type-enum").words, rules.caveat) == (["add", "mend"], "")


def test_rules_that_are_code_are_named_and_the_others_hold():
    text = """
        const types = ['add']; types.push('mend');
        module.exports = { extends: [require.resolve('@commitlint/config-angular')], rules: {
            ...shared, 'header-max-length': [2, 'always', 60], 'type-enum': [2, 'always', types],
            'scope-enum': async () => [2, 'always', await find()] } }"""

    rules = read_rules({".commitlintrc.js": text})

    assert rules.caveat.endswith("not applied: ...shared, type-enum, scope-enum.")
    assert rules.number("header-max-length") == 60 and rules.has_hidden_scopes
    assert rules.forbids("subject-exclamation-mark")


@pytest.mark.parametrize(
    "text",
    [
        "export default { rules: {",
        "const a = b, b = a; export default { rules: a }",
        "const a0 = [1];"
        + "".join(f"const a{n + 1} = [...a{n}, ...a{n}];" for n in range(40))
        + "export default { rules: { 'type-enum': a40 } }",
        f"const all = {{ rules: {RULES} }}; all.rules = other; export default all",
    ],
    ids=["broken", "circular", "unfolding", "changed"],
)
def test_what_cannot_be_read_is_said_and_not_guessed(text):
    rules = read_rules({"commitlint.config.js": text})

    assert "not applied" in rules.caveat and not rules.get("type-enum")
