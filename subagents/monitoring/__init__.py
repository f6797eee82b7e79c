"""What Gofer tells of itself: traces, log records, telemetry and signs of life."""
