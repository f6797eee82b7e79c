"""The search for the commit that broke the tests. It runs them, and asks no model."""
