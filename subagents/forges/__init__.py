"""The one door to forges. `hosts` tells which one has a repository, and `lookups` opens it.

A further kind of forge is a folder with a `Forge`, named in those two modules.
"""
