from tests.outliving.stdio_client import launch  # noqa: F401
