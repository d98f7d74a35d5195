"""The entry point for Vercel, which serves the `app` of a file with this name."""

from tools import server

from longcall import serverless_app

app = serverless_app(server)
