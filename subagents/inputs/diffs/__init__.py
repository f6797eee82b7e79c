"""A diff of any size, as text that fits one model call.

`source` finds it, in git or in what someone gave. `parser` streams it into a `collector` of
bounded size, and `packing` writes what the model reads.
"""
