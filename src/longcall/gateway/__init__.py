"""Other servers and shell commands as tasks."""
