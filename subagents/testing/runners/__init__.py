"""The test runners that Gofer knows: how each one reports its tests, and runs chosen ones.

The operator's command stays as it is, and may hide the runner behind `make`, `npm` or a script. So
nothing is detected. Every runner prepares the `harness` with variables, hooks or a wrapper on the
PATH, which do nothing unless the command starts that runner. `catalog` lists them.
"""
