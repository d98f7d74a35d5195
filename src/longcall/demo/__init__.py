"""The server that `longcall demo` runs."""
