import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from subagents.pipelines.graph import find_cycles
from subagents.pipelines.loading import load_pipeline
from subagents.pipelines.problems import PipelineError
from subagents.pipelines.schema import json_schema
from tests.support.pipelines import AGENT, OAUTH, ROOT, write

ONE_TASK = "name: p\ntasks:\n  - name: a\n    prompt: Go.\n"


def problems_of(text, files=None):
    write({"p.yaml": text, **(files or {})})
    with pytest.raises(PipelineError) as caught:
        load_pipeline("p.yaml")
    return [str(problem) for problem in caught.value.problems]


def importing(path):
    return f"name: p\nworkers:\n  w: {{agent: {path}}}\ntasks: [{{name: a, prompt: Go.}}]\n"


def test_a_worker_is_built_in_passed_through_or_imported():
    write(OAUTH)
    pipeline = load_pipeline("oauth.yaml")

    types = {name: worker.type for name, worker in pipeline.workers.items()}
    assert types == {"scout": "explore", "auditor": "some-plugin:sentinel", "reviewer": "critic"}
    assert pipeline.tasks[1].prompt == OAUTH["prompts/audit.md"]


def test_every_problem_is_reported_at_once_with_its_line():
    text = """\
name: p
workers:
  scout: {type: explore}
tasks:
  - name: both
    prompt: One.
    prompt_file: two.md
  - name: neither
    worker: scuot
  - name: both
    promt: Typo.
    prompt: For {{ area }}.
    prompt: Again.
    after: [niether]
    tools: [grpe]
  - {name: x, prompt: X., after: y}
  - {name: y, prompt: Y., after: [x], errand: sumarize}
"""
    assert problems_of(text) == [
        'p.yaml:5: The task "both" has both prompt and prompt_file. Keep exactly one.',
        'p.yaml:8: The task "neither" has neither prompt nor prompt_file. Add exactly one.',
        'p.yaml:9: Unknown worker "scuot". Did you mean "scout"?',
        'p.yaml:10: Duplicate task name "both", first on line 5. Rename one.',
        'p.yaml:11: Unknown key "promt". Did you mean "prompt"?',
        'p.yaml:12: Unknown input "area". None is declared. For the braces themselves, write \\{{.',
        'p.yaml:13: Duplicate key "prompt", first on line 12.',
        'p.yaml:14: Unknown task "niether" in after. Did you mean "neither"?',
        'p.yaml:15: Unknown tool "grpe". Did you mean "grep"?',
        "p.yaml:16: A cycle: x -> y -> x. Remove one of them from after.",
        'p.yaml:17: Unknown errand "sumarize". Did you mean "summarize"?',
    ]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, 'use a string instead: type: "a"'),
        ({"a.md": "Only prose.\n"}, "holds no agent"),
        ({"a.md": AGENT + AGENT.replace("critic", "other")}, "more than one agent"),
    ],
)
def test_each_fault_of_an_agent_file_has_its_own_error(files, said):
    [problem] = problems_of(importing("a.md"), files)
    assert problem.startswith("p.yaml:3:")
    assert said in problem


@pytest.mark.parametrize("path", ["../outside.md", "link.md", "{outside}", ".env", ".git/x.md"])
def test_no_file_outside_the_workspace_or_with_secrets_is_read(workspace, path):
    outside = workspace.parent / "outside.md"
    write({outside: AGENT, ".env": AGENT, ".git/x.md": AGENT})
    Path("link.md").symlink_to(outside)
    path = path.format(outside=outside)

    for text in (importing(path), ONE_TASK.replace("prompt: Go.", f"prompt_file: {path}")):
        [problem] = problems_of(text)
        assert "outside the workspace" in problem or "may hold secrets" in problem


def test_an_unknown_input_in_a_prompt_file_is_placed_in_that_file():
    text = ONE_TASK.replace("prompt: Go.", "prompt_file: x.md") + "inputs: {area: login}\n"
    files = {"x.md": "${{ kept }} \\{{ kept }}\n{{ area }}\n{{ aera }}\n"}
    [problem] = problems_of(text, files)
    assert problem.startswith('x.md:3: Unknown input "aera". Did you mean "area"?')


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        pytest.param(LAUGHS, "aliases expanded", id="aliases"),
        pytest.param("a: " + "[" * 100_000, "nested over 16", id="nesting"),
        pytest.param("#" * 2_000_001, "over 2 MB", id="size"),
        ("a: &a [*a]", "finished anchor"),
        ("", "starts with name:"),
        ("name: p\ntasks:\n\t- name: a\n", "p.yaml:3: This is not valid YAML"),
        ("name: p\ndescription: 'open\ntasks: []\n", "p.yaml:2: This is not valid YAML"),
        ("name: p\n\n\x07", "p.yaml:3: YAML allows no control"),
        (f"{ONE_TASK}---\n{ONE_TASK}", "one pipeline"),
        (ONE_TASK.replace("Go.", "!!python/name:os.getcwd x"), "no meaning here"),
        (ONE_TASK.replace("Go.", "{{ area }}"), "Quote"),
        (ONE_TASK.replace("Go.", "' '"), "prompt is empty"),
    ],
)
def test_a_file_that_is_no_pipeline_or_past_a_limit_is_refused(text, said):
    assert said in "\n".join(problems_of(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_read_the_same(encoding):
    write(OAUTH)
    clean = load_pipeline("oauth.yaml")
    write({name: text.replace("\n", "\r\n").encode(encoding) for name, text in OAUTH.items()})
    assert load_pipeline("oauth.yaml") == clean


def test_scalars_stay_as_typed_and_anchors_can_be_merged():
    text = """\
Name: p
inputs: {country: no, version: 1.10}
tasks:
  - &first {name: 1, prompt: Go., tools: "Read, grep"}
  - {<<: *first, name: 2, after: 1}
"""
    write({"p.yaml": text})
    pipeline = load_pipeline("p.yaml")
    assert pipeline.inputs == {"country": "no", "version": "1.10"}
    assert (pipeline.tasks[1].after, pipeline.tasks[1].tools) == (("1",), ("read_file", "grep"))


KEYS = st.sampled_from(
    "name tasks workers inputs prompt prompt_file after tools worker errand agent type".split()  # noqa: SIM905
)
VALUES = st.recursive(
    st.sampled_from([None, "", "a", "x\0", "{{ a }}", "bash("]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=4,
)


@given(task=st.dictionaries(KEYS, VALUES, max_size=5), worker=VALUES, inputs=VALUES)
def test_any_shape_gives_problems_and_never_a_crash(task, worker, inputs):
    document = {"name": "p", "tasks": [task, "x"], "workers": {"w": worker}, "inputs": inputs}
    assert problems_of(yaml.safe_dump(document))


@given(st.dictionaries(st.sampled_from("abcdef"), st.lists(st.sampled_from("abcdef"), max_size=3)))
def test_a_cycle_is_found_exactly_when_no_order_exists(after):
    left = dict(after)
    while free := [name for name, earlier in left.items() if not left.keys() & set(earlier)]:
        left.pop(free[0])
    found = list(find_cycles(after))

    assert bool(found) == bool(left)
    for cycle in found:
        assert cycle[0] == cycle[-1]
        assert all(cycle[at + 1] in after[name] for at, name in enumerate(cycle[:-1]))


def test_two_separate_cycles_are_both_reported():
    after = {"a": ["b", "c"], "b": ["a"], "c": ["d"], "d": ["c"]}
    assert list(find_cycles(after)) == [["a", "b", "a"], ["c", "d", "c"]]


def test_the_published_schema_is_current_and_agrees_with_the_checker():
    published = (ROOT / "docs/pipeline.schema.json").read_text()
    assert published == json_schema(), "see subagents/pipelines/schema.py"
    validator = jsonschema.Draft202012Validator(json.loads(published))
    validator.check_schema(validator.schema)

    examples = [file.read_text() for file in (ROOT / "examples/pipelines").glob("*.yaml")]
    for text in (OAUTH["oauth.yaml"], *examples):
        validator.validate(yaml.safe_load(text))
    for fault in ("prompt_file: x.md", "promt: x", "errand: nap", "errand: review\n    tools: []"):
        text = f"{ONE_TASK}    {fault}\n"
        assert problems_of(text)
        assert not validator.is_valid(yaml.safe_load(text))
