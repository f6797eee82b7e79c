"""Pull requests, checks and logs from GitHub or GitHub Enterprise. It only ever reads."""
