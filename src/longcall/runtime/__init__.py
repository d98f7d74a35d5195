"""The service behind every front door, and the runner of a task's code."""
