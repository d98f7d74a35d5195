"""A kit for testing your own tasks and workflows."""
