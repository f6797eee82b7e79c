"""`gofer demo`: the real bot, with SimCord in place of Discord."""
