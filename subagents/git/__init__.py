"""The code that finds repositories, runs git safely in them, and parses what git prints."""
