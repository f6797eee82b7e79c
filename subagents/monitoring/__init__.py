"""Gofer's reports on itself: traces, log records, telemetry and signs of life."""
