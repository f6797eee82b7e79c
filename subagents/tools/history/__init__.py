"""`git_log`, `git_show`, `git_blame` and `git_diff`: a repository's past, read with no shell."""
