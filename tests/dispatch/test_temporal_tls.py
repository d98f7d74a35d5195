"""Temporal's development server has no TLS or keys, so nginx stands before it and demands both."""

import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.dispatch.effects import APP
from tests.support.process import free_port, listens
from tests.support.tools import program
from tests.support.wire import eventually, text_of

NGINX = """
daemon off; user root root; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl http2; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {{
      if ($http_authorization != "Bearer made-up-key") {{ return 401; }}
      grpc_read_timeout 120s; grpc_pass 127.0.0.1:{upstream};
    }}
  }}
}}
"""


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert.pem").write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))


@pytest.fixture
def guarded_url(temporal, tmp_path):
    port = free_port()
    write_certificate(tmp_path)
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, upstream=temporal.port))
    nginx = program("nginx", conda="nginx", debian="nginx-light", also_in=["/usr/sbin"])
    process = subprocess.Popen([nginx, "-e", "stderr", "-p", tmp_path, "-c", tmp_path / "nginx.conf"])
    eventually(lambda: listens(port))
    yield f"temporal://localhost:{port}/default?tls=true"
    process.kill()
    process.wait()


def test_tls_and_an_api_key(serve, guarded_url, tmp_path):
    trust = {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(tmp_path / "cert.pem")}
    for refused in ({"TEMPORAL_API_KEY": "wrong", **trust}, {"TEMPORAL_API_KEY": "made-up-key"}):
        with pytest.raises(RuntimeError, match="Cannot connect to Temporal"):
            serve(APP, "--dispatch", guarded_url, **refused)

    server = serve(APP, "--dispatch", guarded_url, TEMPORAL_API_KEY="made-up-key", **trust)

    assert text_of(server.wire().ended(server.wire().start("echo", text="over TLS"))) == "over TLS"
    assert "made-up-key" not in server.log
