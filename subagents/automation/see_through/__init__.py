"""Seeing one of Gofer's own pull requests through, on a single approval.

`job` gets the approval, and `following` looks at the pull request at each poll. `chores` finds what
it needs, and `mending` does that in a round. The agent only edits and tests: Gofer checks the edit,
and pushes and answers itself.
"""
