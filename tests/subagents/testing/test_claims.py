import pytest

from subagents.testing.claims import claims_passing


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("All tests pass.", True),
        ("The test suite is green", True),
        ("- [x] It passes all the tests", True),
        ("pytest: 12 passed", True),
        ("✅ **Tests** passed", True),
        ("Round up; all tests (42) pass locally", True),
        ("Do not merge until the tests pass on staging.", False),
        ("The old tests pass None as the currency.", False),
        ("The tests do not pass yet.", False),
        ("Pass the test fixture in.", False),
    ],
)
def test_a_claim_that_tests_pass_is_recognised(text, claims):
    assert claims_passing(text) is claims
