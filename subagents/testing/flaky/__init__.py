"""The search for what makes a test flaky. It varies one thing at a time, and asks no model."""
