"""A real OpenID Connect provider on loopback. It signs in anyone, under whatever name they give."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from tests.support.process import free_port
from tests.support.tools import first_available, installed, run_installer
from tests.support.wire import Json, eventually

# In an environment of its own: its last release for Python 3.11 needs an older Authlib than longcall is tested with.
PACKAGES = ("oidc-provider-mock==0.3.4", "authlib==1.6.6")


def _install(folder: Path) -> None:
    uv = Path(sys.executable).with_name("uv")
    run_installer(uv, "venv", "--python", sys.executable, folder)
    run_installer(uv, "pip", "install", "--python", folder / "bin" / "python", *PACKAGES)


@contextmanager
def provider(users: Mapping[str, Json]) -> Iterator[str]:
    """Gives its issuer. `users` holds the claims of those who have any."""
    folder = first_available("oidc-provider-mock", lambda: installed("oidc-provider", " ".join(PACKAGES), _install))
    port = free_port()
    command = [folder / "bin" / "python", "-m", "oidc_provider_mock", "--port", str(port)]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx2.Client(base_url=f"http://localhost:{port}", timeout=60, trust_env=False) as client,
    ):

        def is_up() -> bool:
            assert process.poll() is None, "the provider did not start"
            with suppress(httpx2.ConnectError):
                return client.get("/.well-known/openid-configuration").is_success
            return False

        try:
            eventually(is_up)
            for subject, claims in users.items():
                client.put(f"/users/{subject}", json=claims).raise_for_status()
            yield f"http://localhost:{port}"
        finally:
            process.kill()
