from tests.gateway.wrapping import listen, wrap  # noqa: F401
from tests.outliving.stdio_client import launch  # noqa: F401
from tests.real_clients.conftest import claude  # noqa: F401
