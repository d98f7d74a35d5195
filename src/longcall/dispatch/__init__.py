"""When and where a task's next slice runs."""
