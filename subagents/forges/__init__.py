"""Access to forges: GitHub, Gitea and GitLab.

`hosts` tells which forge has a repository, and `lookups` opens it. A further kind of forge is a
folder, and one line in `Settings` for its token. The folder's `__init__` has a `ForgeKind` as
`KIND`. Its `forge` module has a `Forge` class as `FORGE`, which names its `client_class`.
"""
