"""The proof of a change: what its tests say without it and with it. No model has a part in it.

| Module | Holds |
|---|---|
| `report` | `prove`, which puts the other modules together |
| `change` | the change that someone names, merged onto today's base |
| `changed_files`, `definitions` | its files, its lines, and the tests that those belong to |
| `suite` | the run of all tests with the change |
| `evidence`, `missing_names` | the tests that fail without the change, and why they do |
| `unrun_lines` | the changed lines that no test runs |
| `others` | the runs together with the other open pull requests |
| `result` | the verdict, and its words |
| `runs` | its test runs, with their caps and progress |
| `shown_faults` | whether a test reproduces a review's finding |
| `weakening` | whether an edit takes anything away from the tests |
"""
