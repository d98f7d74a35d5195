"""The entry point for AWS Lambda, behind a function URL. The handler is `lambda_function.handler`."""

from mangum import Mangum
from tools import server

from longcall import serverless_app

handler = Mangum(serverless_app(server), lifespan="off")
