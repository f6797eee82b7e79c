"""Turns a diff of any size into text that fits one model call.

`source` finds the diff, in git or in what someone gave. `parser` streams it into a `collector` of
bounded size, and `packing` writes what the model reads.
"""
