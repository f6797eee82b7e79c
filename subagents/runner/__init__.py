"""The one door for every model call.

`runner` is the entry and stays light. `gate`, `asking` and `providers` load the model libraries,
which takes seconds, so they are imported only when a request is really made.
"""
