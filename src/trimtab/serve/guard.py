"""Who may reach the server, and how much they may send."""

import ipaddress
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import JSONResponse

from trimtab.errors import InputError

MAX_BODY = 2**20


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = None
    max_tokens: int = 1024
    max_batch: int = 16
    max_queue: int = 64

    def __post_init__(self) -> None:
        if not self.api_key and not is_loopback(self.host):
            raise InputError(
                f"serving on {self.host} needs an API key: pass --api-key or set TRIMTAB_API_KEY"
            )


class Refusal(Exception):
    """An error to send in OpenAI's form."""

    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        kind = (
            "server_error"
            if status >= 500
            else "rate_limit_error"
            if status == 429
            else "invalid_request_error"
        )
        self.status, self.body = (
            status,
            {"error": {"message": message, "type": kind, "param": param, "code": code}},
        )

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def admit(request: Request, settings: Settings) -> None:
    """Refuse what a page on another site could send to a local server, and calls without the key."""
    host = request.headers.get("host", "")
    if is_loopback(settings.host):
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname or "")
        except ValueError:
            local = False
        if not local:
            raise Refusal(403, "this server answers only to localhost", "invalid_host")
    if not settings.api_key:
        if request.headers.get("origin", f"//{host}").partition("//")[2] != host:
            raise Refusal(403, "requests from other sites are not accepted", "invalid_origin")
    elif request.url.path.startswith("/v1/"):
        sent = request.headers.get("authorization", "")
        if not secrets.compare_digest(sent.encode(), f"Bearer {settings.api_key}".encode()):
            raise Refusal(401, "the API key is missing or wrong", "invalid_api_key")


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise Refusal(413, f"the request is over {MAX_BODY:,} bytes", "request_too_large")
    return bytes(body)
