"""The tools that read history with no shell: `git_log`, `git_show`, `git_blame`, `git_diff`."""
