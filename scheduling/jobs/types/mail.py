"""Sends mail over SMTP: to all of its recipients, or to none, so that a retry doubles nothing."""

import mimetypes
import re
import smtplib
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email import policy
from email.header import Header
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formataddr, formatdate, make_msgid
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.conf import settings

from scheduling.jobs.context import PermanentError, TaskError
from scheduling.jobs.payloads import Payload

TIMEOUT_SECONDS = 30  # For each step of the conversation.
MAX_RECIPIENTS = 100  # The fewest that a server must accept for one message.
MAX_HEADER_LENGTH = 900
SEND_BYTES = 64 * 1024
PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465, "smtp+ssl": 465}
LOOPBACK = {"localhost", "127.0.0.1", "::1"}
CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
# We encode the headers ourselves: this policy's own folding decodes what looks encoded.
POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")


def check_email(payload: Payload) -> None:
    check_recipients(payload["to"])
    if CONTROL.search(payload["subject"]) or len(payload["subject"]) > MAX_HEADER_LENGTH:
        raise ValueError(f"'subject' must be one line of at most {MAX_HEADER_LENGTH} characters.")


def check_recipients(to: str | Sequence[str]) -> list[Address]:
    """Read one address or several, each with or without a name. Raise ValueError."""
    found: list[Address] = []
    for text in [to] if isinstance(to, str) else to:
        found += read_addresses(text)
        if len(found) > MAX_RECIPIENTS:
            raise ValueError(f"A mail takes at most {MAX_RECIPIENTS} recipients.")
    if not found:
        raise ValueError("A mail needs a recipient.")
    return list({each.addr_spec: each for each in found}.values())


def read_addresses(text: str) -> list[Address]:
    # The parser fails on malformed text in many ways, IndexError and AttributeError among them.
    with suppress(Exception):
        if len(text) <= MAX_HEADER_LENGTH and not CONTROL.search(text):
            header = POLICY.header_factory("To", text)
            addresses = [
                Address(each.display_name, each.username, each.domain.encode("idna").decode())
                for each in header.addresses
            ]
            # Obsolete, but common: the full stop in `J. Doe <j@example.com>`.
            flawed = any("period in 'phrase'" not in str(defect) for defect in header.defects)
            if addresses and not flawed and all(map(is_deliverable, addresses)):
                return addresses
    raise ValueError(f"{text!r:.200} is not an address such as ann@example.com.")


def is_deliverable(address: Address) -> bool:
    whole = address.username and address.domain and address.addr_spec.isascii()
    return bool(whole) and not CONTROL.search(str(address))


def send_mail(
    to: str | Sequence[str], subject: str, body: str, attachments: Sequence[Path] = ()
) -> str:
    """Return the Message-ID once the server has taken the mail. Raise TaskError otherwise."""
    server = Server.from_settings()
    try:
        [sender] = read_addresses(settings.LOGOPS_EMAIL_FROM or server.default_sender())
    except ValueError:
        raise PermanentError("Set LOGOPS_EMAIL_FROM to one address.") from None
    recipients = check_recipients(to)
    message = compose(sender, recipients, subject, body, attachments)
    with server.connect() as smtp:
        expect("the sender (LOGOPS_EMAIL_FROM)", *smtp.mail(sender.addr_spec))
        for each in recipients:
            expect(f"the recipient {each.addr_spec}", *smtp.rcpt(each.addr_spec))
        expect("the message", *smtp.docmd("DATA"), good=3)
        data = re.sub(rb"(?m)^\.", b"..", message.as_bytes()) + b".\r\n"
        # In pieces, as the timeout covers a whole send, and an attachment may be large.
        for start in range(0, len(data), SEND_BYTES):
            smtp.send(data[start : start + SEND_BYTES])
        expect("the message", *smtp.getreply())
    return str(message["Message-ID"])


def compose(
    sender: Address, to: list[Address], subject: str, body: str, attachments: Sequence[Path]
) -> EmailMessage:
    def listed(*addresses: Address) -> str:
        return ",\n ".join(formataddr((each.display_name, each.addr_spec)) for each in addresses)

    subject = CONTROL.sub(" ", subject)
    charset = "ascii" if subject.isascii() and "=?" not in subject else "utf-8"
    message = EmailMessage(POLICY)
    for name, value in {
        "From": listed(sender),
        "To": listed(*to),
        "Subject": Header(subject, charset, header_name="Subject").encode(),
        "Date": formatdate(localtime=True),
        "Message-ID": make_msgid(domain=sender.domain),
        "Auto-Submitted": "auto-generated",  # Out-of-office replies stay away.
    }.items():
        message.set_raw(name, value)
    message.set_content(body)
    for path in attachments:
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        message.add_attachment(path.read_bytes(), *kind.split("/"), filename=path.name)
    return message


def expect(what: str, code: int, reply: bytes, *, good: int = 2) -> None:
    if code // 100 != good:
        raise smtplib.SMTPResponseException(code, f"refused {what}: {code} {as_text(reply)}")


def as_text(reply: bytes) -> str:
    return " ".join(reply.decode(errors="replace").split())


@dataclass
class Server:
    scheme: str
    host: str
    port: int
    user: str
    password: str = field(repr=False)

    @classmethod
    def from_settings(cls) -> "Server":
        if not settings.LOGOPS_EMAIL_URL:
            raise PermanentError(
                "No mail was sent, as LOGOPS_EMAIL_URL is not set. Set it to a server such as "
                "smtps://USER:PASSWORD@mail.example.com."
            )
        with suppress(ValueError, KeyError):
            url = urlsplit(settings.LOGOPS_EMAIL_URL)
            user, password = unquote(url.username or ""), unquote(url.password or "")
            # Anything after the host may be the rest of a password, and the "host" its start.
            rest = url.path.strip("/") + url.query + url.fragment
            if url.hostname and not rest and (user + password).isascii():
                return cls(url.scheme, url.hostname, url.port or PORTS[url.scheme], user, password)
        raise PermanentError(
            "LOGOPS_EMAIL_URL must look like smtps://USER:PASSWORD@HOST:PORT. The user and "
            "password must be ASCII, with any of / ? # [ ] % percent-encoded."
        )

    def default_sender(self) -> str:
        return self.user if "@" in self.user else f"logops@{settings.LOGOPS_HOST_NAME}"

    @contextmanager
    def connect(self) -> Iterator[smtplib.SMTP]:
        """A session that is ready for a message. Whatever goes wrong in it is a TaskError."""
        try:
            with closing(self.open()) as smtp:
                self.sign_in(smtp)
                yield smtp
                with suppress(OSError):  # The mail is sent, whatever happens now.
                    smtp.quit()
        except OSError as error:
            raise self.explain(error) from None

    def open(self) -> smtplib.SMTP:
        if self.scheme in ("smtps", "smtp+ssl"):
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(self.host, self.port, timeout=TIMEOUT_SECONDS, context=context)
        return smtplib.SMTP(self.host, self.port, timeout=TIMEOUT_SECONDS)

    def sign_in(self, smtp: smtplib.SMTP) -> None:
        exposes_password = self.scheme == "smtp" and self.user and self.host not in LOOPBACK
        if self.scheme == "smtp+tls" or exposes_password:
            smtp.starttls(context=ssl.create_default_context())
        smtp.ehlo_or_helo_if_needed()
        if self.user:
            smtp.login(self.user, self.password)

    def explain(self, error: OSError) -> TaskError:
        code, problem = getattr(error, "smtp_code", 0), f"failed: {error.strerror or error}"
        if isinstance(error, smtplib.SMTPAuthenticationError):
            problem = f"refused the user and password in LOGOPS_EMAIL_URL: {code}"
        elif isinstance(error, smtplib.SMTPResponseException):
            reply = error.smtp_error
            problem = reply if isinstance(reply, str) else f"answered {code} {as_text(reply)}"
        elif isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
            problem = f"did not answer within {TIMEOUT_SECONDS} s"
        kind = PermanentError if code // 100 == 5 else TaskError
        return kind(f"The mail server {self.host}:{self.port} {problem.rstrip('.')}.")
