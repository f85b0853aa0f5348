# SPDX-License-Identifier: MIT
"""Getting into a server: TLS, users, databases, and each way to be turned away."""

import contextlib
import re
import socket
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from servers import Fleet, certificates, current, documented_users, eventually

import rowmap


@pytest.fixture(params=["managed-redis", "managed-valkey"])
def fleet(request, tmp_path):
    with Fleet(tmp_path, request.param) as fleet:
        yield fleet


@pytest.fixture
def refused():
    """What a command says as it gives up. One that retries in place of that fails the test."""

    def run(*arguments, status=1):
        command = ["rowmap", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == status and "s3cret" not in done.stderr, done.stderr
        return done.stderr

    return run


def without(options, *names):
    pairs = zip(options[::2], options[1::2], strict=True)
    return [word for pair in pairs if pair[0] not in names for word in pair]


def test_a_managed_server_carries_a_map(fleet, tmp_path):
    leader, files = rowmap.create("leader"), certificates()
    leader.assign(range(100_000))
    fleet.serve()
    fleet.publish()
    # The system's authorities, and a key in its certificate's file.
    both = tmp_path / "both.pem"
    both.write_text("".join(Path(files[f"client.{end}"]).read_text() for end in ("pem", "key")))
    options = [*without(fleet.access("follower"), "--tls-ca", "--tls-key"), "--tls-cert", both]
    fleet.start("a", "rowmap", "follow", "a", fleet.url, *options, SSL_CERT_FILE=files["ca.pem"])
    current("a", leader)
    assert re.findall(r"db\d+", fleet.redis("info", "keyspace")) == ["db3"]
    for role in ("publisher", "a"):
        shown = Path(f"/proc/{fleet.running[role].pid}/cmdline").read_text()
        assert "rediss://" in shown and "s3cret" not in shown + fleet.log(role)


def test_certificates_are_checked_both_ways(fleet, refused):
    fleet.serve()
    files, access = certificates(), fleet.access("follower")
    follow, by_name = ["follow", "a", fleet.url], fleet.url.replace("127.0.0.1", "localhost")
    stranger = ["--tls-cert", files["stranger.pem"], "--tls-key", files["stranger.key"]]
    for options, cause in (
        (without(access, "--tls-ca"), "certificate is not accepted.*--tls-ca"),
        ([*access, "--tls-ca", files["stranger.pem"]], "certificate is not accepted"),
        (without(access, "--tls-cert", "--tls-key"), "certificate required.*--tls-cert"),
        ([*access, *stranger], "refuses the TLS handshake: .*unknown ca"),
        ([*access, "--tls-key", files["stranger.key"]], "stranger.key must have .* private key"),
        ([*access, "--tls-ca", files["ca.key"]], "ca.key must have the certificates"),
        ([*access, "--tls-cert", files["absent"]], "cannot read .*absent: No such file"),
    ):
        assert re.search(cause, refused(*follow, *options))
    assert "hostname mismatch" in refused("follow", "a", by_name, *access).lower()
    names = ["tls-cert-file", files["by-name.pem"], "tls-key-file", files["by-name.key"]]
    assert fleet.redis("config", "set", *names) == "OK"
    assert "IP address mismatch" in refused(*follow, *access)
    fleet.url = by_name
    fleet.publish(name=rowmap.create("leader").name)
    eventually(lambda: fleet.redis("exists", "vocab:base") == "1")


def test_refusals_name_their_cause(fleet, refused):
    rowmap.create("leader")
    fleet.serve()
    publish = ["publish", "leader", fleet.url, *fleet.access("publisher")]
    assert "another --db" in refused(*publish, "--db", 99)
    assert "docs/fleet.md" in refused(*publish, "--user", "follower")
    assert "docs/fleet.md" in refused(*publish[:2], fleet.url + "ulary", *publish[3:])
    for command in ("xadd", "eval"):
        assert fleet.redis("acl", "setuser", "publisher", f"-{command}") == "OK"
        assert "docs/fleet.md" in refused(*publish)

    plain = ["publish", "leader", f"redis://127.0.0.1:{fleet.port}/vocab"]
    for options, cause in (
        (["--rename-command", "EVAL", "OTHER"], "no command renamed"),
        (["--rename-command", "XADD", "OTHER"], "no command renamed"),
        (["--replicaof", "127.0.0.1", fleet.port], "name the primary"),
    ):
        fleet.stop("redis")
        fleet.serve(*options)
        assert cause in refused(*plain)


def test_the_wrong_scheme_is_pointed_out(fleet, refused):
    fleet.serve()
    fleet.start("a", "rowmap", "follow", "a", fleet.url.replace("rediss", "redis"))
    eventually(lambda: "write rediss://" in fleet.log("a"))
    plain = ["follow", "a", f"redis://127.0.0.1:{fleet.port}/vocab"]
    assert "rediss://" in refused(*plain, "--tls-ca", certificates()["ca.pem"], status=2)
    assert "--tls-cert" in refused("follow", "a", fleet.url, "--tls-key", "k", status=2)


@contextlib.contextmanager
def answering(reply, context=None):
    """A port whose one connection gets this reply, whatever it asks."""

    def serve():
        with (
            contextlib.suppress(OSError),
            server.accept()[0] as plain,
            context.wrap_socket(plain, server_side=True) if context else plain as peer,
        ):
            peer.recv(65536)
            peer.sendall(reply)
            # Closing with a request unread would reset the connection, and might lose the reply.
            peer.shutdown(socket.SHUT_WR)
            while peer.recv(65536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        thread = threading.Thread(target=serve)
        thread.start()
        yield server.getsockname()[1]
        thread.join()


@pytest.mark.parametrize(
    ("scheme", "reply", "cause"),
    [
        ("redis", b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak Redis's protocol"),
        ("rediss", b"-ERR unknown command\r\n", "does not speak TLS"),
        ("redis", b"-CROSSSLOT Keys in request don't hash to the same slot\r\n", "cluster mode"),
    ],
)
def test_another_kind_of_server(refused, scheme, reply, cause):
    with answering(reply) as port:
        trust = ["--tls-ca", certificates()["ca.pem"]] if scheme == "rediss" else []
        said = refused("follow", "a", f"{scheme}://127.0.0.1:{port}/2", *trust)
    assert cause in said and "--db chooses a database" in said


@pytest.mark.parametrize(
    ("host", "file", "name"),
    [("localhost", "by-name", "localhost"), ("127.0.0.1", "by-address", None)],
)
def test_the_server_is_told_its_name(refused, host, file, name):
    files, told = certificates(), []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files[f"{file}.pem"], files[f"{file}.key"])
    context.sni_callback = lambda _, name, __: told.append(name)
    with answering(b"-NOAUTH\r\n", context) as port:
        said = refused("follow", "a", f"rediss://{host}:{port}/s", "--tls-ca", files["ca.pem"])
    assert told == [name] and "wants a password" in said


def test_the_manual_grants_just_what_the_scripts_call(top):
    """Some calls are rare, so running as those users would not show every gap."""
    scripts = "".join(file.read_text() for file in top.glob("tools/cli/fleet/lua/*.lua"))
    called = {f"+{name.lower()}" for name in re.findall(r"redis\.p?call\('(\w+)'", scripts)}
    granted = {rule for rules in documented_users().values() for rule in rules if rule[0] == "+"}
    assert granted == called | {"+eval", "+select", "+xread"}
