"""The code that every model call goes through.

`runner` is the entry and loads fast. `gate` and what it uses load the model libraries, which takes
seconds, so they are imported only when a request is really made. A request passes from `gate`
through `retries` to `sending`. An outside agent's comes in through `relay`. Both kinds are held to
the limits by `reserving`, and written down by `records`.
"""
