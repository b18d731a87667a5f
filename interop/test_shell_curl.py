"""The shell's `curl` over TLS, against Python's server on loopback."""

import os
import ssl
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from conftest import STRANDS

SECRET = "s3cret-key"
PAST = datetime(2020, 1, 1, tzinfo=UTC)


class Site:
    """Repeats each request's path, authorization and body. Its certificate is from an authority of its own."""

    def __init__(self, directory, name="127.0.0.1", newest=ssl.TLSVersion.MAXIMUM_SUPPORTED, **validity):
        self.directory, self.seen = directory, []
        seen = self.seen

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                seen.append((self.path, self.headers.get("authorization"), self.connection.version()))
                reply = f"{self.path} {self.headers.get('authorization')} ".encode() + body
                self.send_response(302 if self.path == "/go" else 200)
                self.send_header("location", "/there")
                self.send_header("content-length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            def do_POST(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name, **validity).configure_cert(context)
        authority.cert_pem.write_to_path(directory / "ca.pem")
        context.maximum_version = newest
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def run(self, script, trusted=True, credential=False):
        config = f'allowed_urls = ["{self.url}"]\nenv.URL = "{self.url}"\n'
        config += f'[[bind]]\nsource = "{self.directory}"\ndestination = "/w"\n'
        if credential:
            config += f'[[cred]]\nurl = "{self.url}"\nkind = "bearer"\napi_key = "{SECRET}"\n'
        (self.directory / "shell.toml").write_text(config)
        env = {"PATH": os.defpath} | ({"SSL_CERT_FILE": str(self.directory / "ca.pem")} if trusted else {})
        command = [STRANDS.with_name("strands-shell"), "--config", self.directory / "shell.toml", "-c", script]
        done = subprocess.run(command, env=env, input="", capture_output=True, text=True, timeout=60)
        return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_trusted_server_is_reached(tmp_path, version):
    with Site(tmp_path, newest=version) as site:
        assert site.run("curl -L $URL/go") == (0, "/there None ")
        assert site.run("seq 200000 | curl --data-binary @- $URL/up | tail -n 1") == (0, "200000\n")
        assert {request[2] for request in site.seen} == {version.name.replace("_", ".")}


def test_only_the_host_chooses_whom_to_trust(tmp_path):
    with Site(tmp_path) as site:
        status, said = site.run(
            f"SSL_CERT_FILE=/w/ca.pem curl $URL || SSL_CERT_FILE={tmp_path}/ca.pem curl $URL", False
        )
        assert (status, "SSL certificate problem" in said, site.seen) == (60, True, [])
        # A connection made with -k is not used again without it.
        assert site.run("curl -k $URL/a; curl -s $URL/b", trusted=False) == (60, "/a None ")


@pytest.mark.parametrize("fault", [{"name": "other.invalid"}, {"not_before": PAST, "not_after": PAST.replace(day=2)}])
def test_a_bad_certificate_gets_no_request(tmp_path, fault):
    with Site(tmp_path, **fault) as site:
        status, said = site.run("curl $URL", credential=True)
        assert (status, SECRET in said, site.seen) == (60, False, [])


def test_a_credential_goes_only_over_a_checked_connection(tmp_path):
    with Site(tmp_path) as site:
        refusal = "curl: access denied: 127.0.0.1 (a credential is not sent with --insecure or TRACE)\n"
        assert site.run("curl -k $URL/a", credential=True) == (1, refusal)
        assert site.run("curl $URL/b", credential=True) == (0, "/b Bearer [REDACTED] ")
        assert [request[:2] for request in site.seen] == [("/b", f"Bearer {SECRET}")]
