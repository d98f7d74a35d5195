"""A client for servers that hand out tasks."""
