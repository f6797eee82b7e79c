"""Open pull requests, and whose move each is. No model takes part."""
