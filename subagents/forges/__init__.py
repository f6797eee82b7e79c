"""Access to forges, such as GitHub and Gitea.

`hosts` tells which forge has a repository, and `lookups` opens it. A further kind of forge is a
folder with a `Forge`, named in those two modules.
"""
