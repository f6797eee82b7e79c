"""A fix is proven under each real runner, and coverage is measured where that can be."""

import pytest

from tests.support.mirrors import branch
from tests.support.projects import configure
from tests.support.runners import SAMPLES, TOOLS, require

pytestmark = pytest.mark.usefixtures("sandbox")

JAVASCRIPT = "function rate() {\n  return 1099;\n}\n"
UNUSED = "function unused() {\n  return 0;\n}\n"
GO_TEST = 'package pay\nimport "testing"\nfunc TestOld(t *testing.T) {}\n'
RUST_TESTS = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn old() {}\n%s}\n"


@pytest.fixture
def prove(gofer, make_repo, monkeypatch):
    def run(runner, before, after):
        sample = SAMPLES[runner]
        require(sample, monkeypatch)
        packages = (
            f"mkdir -p node_modules; ln -sf {TOOLS}/javascript/node_modules/@vitest node_modules; "
            * (runner == "vitest")
        )
        configure(test=packages + sample.command)
        set_up = {path: text for path, text in sample.files.items() if "/" not in path}
        branch(make_repo("api", set_up | before), "fix", after)
        return gofer("prove", "--changes", "fix", "--json").json

    return run


@pytest.mark.parametrize("runner", ["jest", "vitest", "node:test"])
def test_javascript_has_its_unrun_lines(prove, runner):
    suffix, exports = "js", "module.exports = { rate };\n"
    tests = 'const assert = require("assert");\nconst { rate } = require("../pay.js");\n'
    if runner == "node:test":
        tests += 'const { it } = require("node:test");\n'
    if runner == "vitest":
        suffix, exports = "mjs", "export { rate };\n"
        tests = 'import assert from "assert";\nimport { rate } from "../pay.mjs";\n'
    tests += 'it("is old", () => {});\n'
    fixed = JAVASCRIPT.replace("1099", "1100") + exports + UNUSED
    new_test = 'it("rounds up", () => {\n  assert.strictEqual(rate(), 1100);\n});\n'
    if not (TOOLS / "javascript/node_modules/@vitest/coverage-v8").exists():
        pytest.skip("Vitest's coverage is not installed; `.ci/install-tools` installs it.")

    proof = prove(
        runner,
        {f"pay.{suffix}": JAVASCRIPT + exports, f"test/pay.test.{suffix}": tests},
        {f"pay.{suffix}": fixed, f"test/pay.test.{suffix}": tests + new_test},
    )

    assert (proof["verdict"], proof["tests"]) == ("proven", [f"test/pay.test.{suffix}::rounds up"])
    assert [(each["path"], each["last"]) for each in proof["unrun_lines"]] == [(f"pay.{suffix}", 6)]


@pytest.mark.timeout(400)  # Each of its runs compiles Go's standard library.
def test_go_that_does_not_compile_without_it_lacks_a_name(prove):
    proof = prove(
        "go",
        {"pay/pay.go": "package pay\n", "pay/pay_test.go": GO_TEST},
        {
            "pay/pay.go": "package pay\nfunc Fee() {}\n",
            "pay/pay_test.go": GO_TEST + "func TestFee(t *testing.T) { Fee() }\n",
        },
    )

    assert proof["missing_names"] == [{"test": "example.com/shop/pay::TestFee", "name": "Fee"}]
    assert proof["unrun_lines"] is None


def test_rusts_inline_tests_are_carried_to_the_base(prove):
    new_test = "    #[test]\n    fn rounds() { assert_eq!(super::rate(), 1100); }\n"

    proof = prove(
        "cargo",
        {"src/lib.rs": "pub fn rate() -> u32 { 1099 }\n" + RUST_TESTS % ""},
        {"src/lib.rs": "pub fn rate() -> u32 { 1100 }\n" + RUST_TESTS % new_test},
    )

    assert (proof["verdict"], proof["tests"]) == ("proven", ["tests::rounds"])
    assert proof["missing_names"] == []
