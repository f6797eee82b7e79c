"""The code that runs inside a project's own test runner, in the sandbox.

It is copied there, so it imports nothing of Gofer's, and the Python files have to work from
Python 3.7. GOFER_HARNESS names the folder with `selection.json` and `reports/`. A hook makes its
report as an empty file when the runner starts, so a runner that dies is known to have been cut
short. It also sets GOFER_HARNESS_TAKEN, so that runners which the tests start are left alone.
"""
