"""What only Redis has: settings that lose data, scripts, limits on memory and commands."""

import asyncio
import datetime
import ipaddress
from collections.abc import Iterator
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from longcall.core.errors import StoreError, StoreUnavailable, WriteInDoubt
from longcall.stores.base import Filter
from longcall.stores.redis import store as redis_store
from tests.stores.support import ENDED, Opener, add, event, hints_of, soon, update
from tests.support.databases import PASSWORD, Redis
from tests.support.process import free_port


@pytest.fixture
def own() -> Iterator[Redis]:
    with Redis() as database:
        yield database


@pytest.mark.parametrize(
    ("setting", "value", "needed"),
    [
        ("appendonly", "no", "yes"),
        ("appendfsync", "everysec", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
    ],
)
async def test_a_redis_that_may_lose_tasks_is_refused_unless_the_url_accepts_that(
    own: Redis, open_store: Opener, setting: str, value: str, needed: str
) -> None:
    own.client().config_set(setting, value)
    for url in (own.url, f"{own.url}?accept_data_loss=false"):
        with pytest.raises(StoreError, match=f": {setting} is {value} and must be {needed}. .*accept_data_loss=true"):
            await open_store(url)
    assert own.client().dbsize() == 0
    await add(await open_store(f"{own.url}?accept_data_loss=true"))


async def test_without_config_it_goes_by_info_and_without_that_on_trust(own: Redis, open_store: Opener) -> None:
    client = own.client()
    client.config_set("appendonly", "no", "maxmemory-policy", "allkeys-lfu")
    client.execute_command("ACL SETUSER default -config")
    with pytest.raises(StoreError, match=r"appendonly is no .* maxmemory-policy is allkeys-lfu"):
        await open_store(own.url)
    client.execute_command("ACL SETUSER default -info")
    await add(await open_store(own.url))


async def test_a_full_redis_refuses_writes_whole_and_can_be_purged(own: Redis, open_store: Opener) -> None:
    own.client().config_set("maxmemory-policy", "volatile-lru")
    store = await open_store(own.url)
    live, ended = await add(store), await add(store, **ENDED)
    own.client().config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="maxmemory") as refusal:
        await update(store, live, event(1), **ENDED)
    assert not isinstance(refusal.value, WriteInDoubt)
    assert await (await open_store(own.url)).purge(99, 9) == [ended.id]
    assert await store.search(Filter(), 9) == [live]


async def test_a_newer_format_is_refused_and_left_alone(own: Redis, open_store: Opener) -> None:
    own.client().set("longcall:format", 2)
    with pytest.raises(StoreError, match="has format 2, from a newer longcall; this one reads up to 1"):
        await open_store(own.url)
    assert (own.client().dbsize(), own.client().get("longcall:format")) == (1, b"2")


async def test_a_read_only_replica_is_refused(own: Redis, redis: Redis, open_store: Opener) -> None:
    await open_store(own.url)
    own.client().replicaof("127.0.0.1", str(redis.port))  # it lacks the password, so it keeps its own data
    with pytest.raises(StoreError, match="read only replica"):
        await open_store(own.url)


async def test_scripts_touch_only_the_keys_that_they_declare(own: Redis, open_store: Opener) -> None:
    store, client = await open_store(own.url), own.client()
    with client.monitor() as monitor:
        task = await add(store, unique_key="key", lane="lane", worker="w", due_at=1.0)
        assert await store.leaseholders() == {"w"}
        await update(store, task, event(1), payload=b"1", worker=None, **ENDED)
        await asyncio.gather(store.get(task.id), store.get_with_payload(task.id))
        await store.purge(99, 9)
        client.echo("the end")
        declared, touched = set(), set()
        while (line := monitor.next_command())["command"] != "ECHO the end":
            name, *words = line["command"].split()
            if name == "EVALSHA":  # which also comes before each EVAL
                declared = set(words[2 : 2 + int(words[1])])
            elif line["client_type"] == "lua" and name != "PUBLISH":
                keys = set(words if name == "UNLINK" else words[:1])
                assert keys <= declared, line
                touched |= keys
    assert len(touched) == 4
    assert all(f"{{{store.namespace}}}" in key for key in touched)
    assert client.keys(f"*{store.namespace}*") == [f"longcall:{{{store.namespace}}}:counters".encode()]


async def test_a_user_without_channels_is_served_by_polling(own: Redis, open_store: Opener) -> None:
    own.client().execute_command("ACL SETUSER", "app", "on", f">{PASSWORD}", "~longcall:*", "+@all", "resetchannels")
    writer, reader = [await open_store(own.url.replace("//:", "//app:")) for _ in range(2)]
    hints = hints_of(reader)
    await add(writer)
    await soon(lambda: hints == [None])


async def test_a_common_id_prefix_is_searched_without_sorting_all_of_it(
    redis: Redis, open_store: Opener, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(redis_store, "MOST_SORTED", 2)
    store = await open_store(redis.url)
    tasks = [await add(store, id=f"{'ab'[number % 2]}{number:031x}") for number in range(40)]
    assert await store.search(Filter(id_prefix="a"), 5, before=tasks[30].id) == tasks[28:18:-2]


async def test_rediss_checks_the_certificate(tmp_path: Path, open_store: Opener) -> None:
    certificate, port = self_signed(tmp_path / "redis.pem"), free_port()
    files = {"tls_cert_file": certificate, "tls_key_file": certificate}
    with Redis(tls_port=str(port), tls_auth_clients="no", **files):
        url = f"rediss://default:{PASSWORD}@127.0.0.1:{port}"
        with pytest.raises(StoreError, match="certificate verify failed"):
            await open_store(url)
        store = await open_store(f"{url}?ssl_ca_certs={certificate}")
        task = await add(store)
        assert await store.get(task.id) == task


def self_signed(path: Path) -> str:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=tests"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return str(path)
