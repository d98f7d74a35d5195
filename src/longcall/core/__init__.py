"""The rules of a task's life, with no I/O and no clock."""
