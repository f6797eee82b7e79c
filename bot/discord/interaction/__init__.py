"""Who is served, what a command was given, and how it is answered."""
