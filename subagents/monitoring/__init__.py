"""What Gofer tells of itself: traces, log records, telemetry and checks of the set-up."""
