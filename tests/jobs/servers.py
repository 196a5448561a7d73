"""A mail server and a web server on loopback, for jobs to talk to."""

import email
import email.policy
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.waiting import free_port


def self_signed(folder):
    """A server's TLS context for 127.0.0.1, and the file that makes a client trust it."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [*request.split(), *names, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, str(certificate)


class Mailbox:
    def __init__(self, port):
        self.address = f"127.0.0.1:{port}"
        self.messages, self.recipients, self.refusals = [], [], {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if "DATA" in self.refusals:
            return self.refusals["DATA"]
        self.recipients += envelope.rcpt_tos
        content = envelope.content.replace(b"\r\n", b"\n")
        self.messages.append(email.message_from_bytes(content, policy=email.policy.default))
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        server.transport.abort()  # As some servers do. The mail is sent all the same.
        return "221 Bye"


@contextmanager
def mail_server(port=None, **options):
    port = port or free_port()
    controller = Controller(Mailbox(port), "127.0.0.1", port, ready_timeout=30, **options)
    controller.start()
    try:
        yield controller.handler
    finally:
        controller.stop()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        route = self.server.routes.get(self.path, (200, {}, b""))
        if callable(route):
            return route(self.wfile)
        status, headers, body = route
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@contextmanager
def web_server(context=None):
    """Set `routes[path]` to (status, headers, body), or to a function that writes the answer."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.routes, server.requests = {}, []
        server.handle_error = lambda *_: None  # Clients hang up on purpose.
        server.url = f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
