"""A stand-in for a function host: python function_host.py lambda|vercel PORT LIMIT_SECONDS

It loads the entry point in the working folder. Each request then gets a process and an empty disk of its own, and that
process is killed the moment that its response is complete, or at the time limit.
"""

import asyncio
import base64
import importlib
import os
import signal
import socketserver
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, HTTPServer

KIND, PORT, LIMIT_SECONDS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


class Invocation(BaseHTTPRequestHandler):
    def do_POST(self):
        signal.alarm(LIMIT_SECONDS)
        os.environ["LONGCALL_HOME"] = tempfile.mkdtemp(dir=".", prefix="disk-")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        path, _, query = self.path.partition("?")
        (self.as_lambda if KIND == "lambda" else self.as_vercel)(path, query, headers, body)

    do_GET = do_POST

    def as_lambda(self, path, query, headers, body):
        request = {"http": {"method": self.command, "path": path, "sourceIp": "127.0.0.1"}}
        event = {"version": "2.0", "rawPath": path, "rawQueryString": query, "headers": headers}
        event |= {"requestContext": request, "body": base64.b64encode(body).decode(), "isBase64Encoded": True}
        asyncio.set_event_loop(asyncio.new_event_loop())
        reply = entry.handler(event, None)
        text = reply.get("body", "")
        content = base64.b64decode(text) if reply.get("isBase64Encoded") else text.encode()
        self.respond_and_die(reply["statusCode"], reply.get("headers", {}).items(), content)

    def as_vercel(self, path, query, headers, body):
        scope = {"type": "http", "method": self.command, "path": path, "query_string": query.encode()}
        scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
        unread, sent = [{"type": "http.request", "body": body}], []

        async def receive():
            return unread.pop() if unread else await asyncio.Future()

        async def send(message):
            sent.append(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                pairs = [(name.decode(), value.decode()) for name, value in sent[0]["headers"]]
                self.respond_and_die(sent[0]["status"], pairs, b"".join(each.get("body", b"") for each in sent))

        asyncio.run(entry.app(scope, receive, send))

    def respond_and_die(self, status, headers, content):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
        os.kill(os.getpid(), signal.SIGKILL)

    def log_message(self, *arguments):
        pass


class Host(socketserver.ForkingMixIn, HTTPServer):
    max_children = 200
    request_queue_size = 128


sys.path[0] = os.getcwd()
entry = importlib.import_module("lambda_function" if KIND == "lambda" else "app")
Host(("127.0.0.1", PORT), Invocation).serve_forever()
