"""What a fresh clone has beyond a tree's own files: refs, submodules and Git LFS content.

`plan` finds the submodules and the content, taking them from their `origins`. `writing` puts them
into a folder, and `refs` gives a git folder its branches and tags.
"""
