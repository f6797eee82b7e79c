"""A diff of any size, as text that fits one model call.

`source` gets it from git or from the user, `parser` streams it into a `collector` of bounded
size, and `packing` writes what the model reads.
"""
