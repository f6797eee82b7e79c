"""Everything that reads git: discovery, running it safely, and parsing what it says."""
