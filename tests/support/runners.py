"""A small project for each real test runner: one test passes, one fails and one is skipped."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools"
PYTEST = f"{sys.executable} -m pytest -q -p no:hypothesispytest -p no:asyncio -p no:simcord"
UNITTEST = f"{sys.executable} -m unittest"
_PACKAGES = TOOLS / "javascript/node_modules"
_MAVEN_REPOSITORY = "/usr/share/maven-repo"
_RUSTUP = Path.home() / ".rustup"
_NO_RUNNER = "{} is not installed; `.ci/install-tools` installs it."


@dataclass
class Sample:
    # The program, or a path, that the project needs.
    needs: str
    command: str
    files: dict
    passing: str
    failing: str
    assertion: str


def suite(**bodies):
    """A test module that pytest and unittest both run: a method of `T` for each keyword."""
    methods = "".join(
        f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items()
    )
    return f"import os, random, time, unittest\nimport app\nclass T(unittest.TestCase):\n{methods}"


def show_pytest(monkeypatch):
    """Let the sandbox see the Python that runs these tests, with its pytest."""
    folders = (sys.prefix, sys.base_prefix, TOOLS / "javascript")
    monkeypatch.setenv(
        "GOFER_SANDBOX_PATHS", ",".join(str(one) for one in folders if Path(one).exists())
    )


def require(sample, monkeypatch):
    """Put a sample's runner within the sandbox's reach, or skip the test."""
    show_pytest(monkeypatch)
    if (TOOLS / sample.needs / "bin").exists():
        monkeypatch.setenv("PATH", str(TOOLS / sample.needs / "bin"), prepend=os.pathsep)
    if sample.needs == "cargo" and _RUSTUP.exists():
        monkeypatch.setenv("RUSTUP_HOME", str(_RUSTUP))
    if not (shutil.which(sample.needs) or (sample.needs[0] == "/" and Path(sample.needs).exists())):
        pytest.skip(_NO_RUNNER.format(sample.needs))


_JAVA = {
    "src/test/java/shop/RateTest.java": """package shop;
import org.junit.*;
public class RateTest {
    @Test public void adds() {}
    @Test public void rounds() { Assert.assertEquals(1100, 1099); }
    @Ignore @Test public void later() {}
}
"""
}
_JAVASCRIPT = """
describe("rate", () => {
  it("adds (a + b) $(touch x)", () => {});
  it("rounds", () => { assert.strictEqual(1099, 1100); });
  it.skip("later", () => {});
});
"""
_PLUGINS = {"resources": "3.3.0", "compiler": "3.10.1", "surefire": "2.22.3"}

SAMPLES = {
    "pytest": Sample(
        sys.executable,
        f"PYTHONPATH=src {PYTEST} tests",
        {
            "src/pay.py": "RATE = 1099\n",
            "tests/test_pay.py": """import pytest, pay
@pytest.mark.parametrize("name", ["a b; $(touch x)"])
def test_adds(name): pass
class TestRate:
    def test_rounds(self): assert pay.RATE == 1100
@pytest.mark.skip
def test_later(): pass
""",
        },
        "tests/test_pay.py::test_adds[a b; $(touch x)]",
        "tests/test_pay.py::TestRate::test_rounds",
        "1099 == 1100",
    ),
    "unittest": Sample(
        "python3",
        "sh check.sh",
        {
            "check.sh": "PYTHONPATH=src python3 -m unittest discover -s tests\n",
            "src/pay.py": "RATE = 1099\n",
            "tests/test_pay.py": """import unittest, pay
class Rate(unittest.TestCase):
    def test_adds(self): pass
    def test_rounds(self):
        with self.subTest(cents=1): self.assertEqual(pay.RATE, 1100)
    @unittest.skip("later")
    def test_later(self): pass
""",
        },
        "test_pay.Rate.test_adds",
        "test_pay.Rate.test_rounds",
        "1099 != 1100",
    ),
    "jest": Sample(
        f"{_PACKAGES}/.bin/jest",
        "npm test",
        {
            "package.json": json.dumps(
                {"scripts": {"test": f"NODE_OPTIONS= {_PACKAGES}/.bin/jest test"}}
            ),
            "test/pay.test.js": f'const assert = require("assert");{_JAVASCRIPT}',
        },
        "test/pay.test.js::rate adds (a + b) $(touch x)",
        "test/pay.test.js::rate rounds",
        "1099",
    ),
    "vitest": Sample(
        f"{_PACKAGES}/.bin/vitest",
        f"{_PACKAGES}/.bin/vitest run --globals",
        {"test/pay.test.mjs": f'import assert from "assert";{_JAVASCRIPT}'},
        "test/pay.test.mjs::rate > adds (a + b) $(touch x)",
        "test/pay.test.mjs::rate > rounds",
        "1099 !== 1100",
    ),
    "node:test": Sample(
        "node",
        "npm test",
        {
            "package.json": '{"scripts": {"test": "node --test test/*.js"}}',
            "test/pay.test.js": 'const assert = require("assert");\n'
            f'const {{ describe, it }} = require("node:test");{_JAVASCRIPT}',
        },
        "test/pay.test.js::rate > adds (a + b) $(touch x)",
        "test/pay.test.js::rate > rounds",
        "1099 !== 1100",
    ),
    "go": Sample(
        "go",
        "make test",
        {
            "Makefile": "test:\n\tgo test -vet=off ./...\n",
            "go.mod": "module example.com/shop\n\ngo 1.20\n",
            "pay/pay_test.go": """package pay
import "testing"
func TestRate(t *testing.T) {
    t.Run("adds a+b", func(t *testing.T) {})
    t.Run("rounds", func(t *testing.T) { t.Errorf("got 1099, want 1100") })
}
func TestLater(t *testing.T) { t.Skip() }
""",
        },
        "example.com/shop/pay::TestRate/adds_a+b",
        "example.com/shop/pay::TestRate/rounds",
        "got 1099, want 1100",
    ),
    "cargo": Sample(
        "cargo",
        "cargo test -q",
        {
            "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": """mod pay {
    #[test] fn adds() {}
    #[test] fn rounds() { assert_eq!(1099, 1100); }
    #[test] #[ignore] fn later() {}
}
""",
        },
        "pay::adds",
        "pay::rounds",
        "1099",
    ),
    "maven": Sample(
        f"{_MAVEN_REPOSITORY}/org/apache/maven/plugins/maven-surefire-plugin",
        f"mvn -B -o -Dmaven.repo.local={_MAVEN_REPOSITORY} test",
        _JAVA
        | {
            "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>shop</groupId>"
            "<artifactId>shop</artifactId><version>1</version><dependencies><dependency>"
            "<groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>"
            "</dependency></dependencies><build><plugins>"
            + "".join(
                f"<plugin><artifactId>maven-{name}-plugin</artifactId>"
                f"<version>{version}</version></plugin>"
                for name, version in _PLUGINS.items()
            )
            + "</plugins></build></project>"
        },
        "shop.RateTest#adds",
        "shop.RateTest#rounds",
        "expected:<1100> but was:<1099>",
    ),
    "gradle": Sample(
        "gradle",
        "gradle --offline --no-daemon check",
        _JAVA
        | {
            "build.gradle": "plugins { id 'java' }\ndependencies { testImplementation files("
            "'/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }\n"
        },
        "shop.RateTest.adds",
        "shop.RateTest.rounds",
        "expected:<1100> but was:<1099>",
    ),
    "ctest": Sample(
        "ctest",
        "cmake -B build . && ctest --test-dir build",
        {
            "CMakeLists.txt": """cmake_minimum_required(VERSION 3.21)
project(shop NONE)
enable_testing()
add_test(NAME "adds a+b" COMMAND true)
add_test(NAME rounds COMMAND sh -c "echo 1099 is not 1100; false")
add_test(NAME later COMMAND sh -c "exit 7")
set_tests_properties(later PROPERTIES SKIP_RETURN_CODE 7)
"""
        },
        "adds a+b",
        "rounds",
        "1099 is not 1100",
    ),
}
