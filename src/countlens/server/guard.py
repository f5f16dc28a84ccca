"""What every request passes before its body is read."""

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from countlens.server.access import Access

HEALTH = "/api/health"
DOCS = "/docs"

_POLICY = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; frame-ancestors 'none'"
# Swagger UI starts from an inline script. Its page shows nothing that a user has stored.
_DOCS_POLICY = f"{_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"
_HEADERS = {
    "Cache-Control": "no-cache",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access, most_megabytes: float) -> None:
        self._app, self._access, self._most_bytes = app, access, most_megabytes * 1e6
        self._too_large = f"the request is larger than {most_megabytes:g} MB; send a smaller file"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:  # a chunked body states no length
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._most_bytes:
                raise HTTPException(413, self._too_large)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                policy = _DOCS_POLICY if scope["path"] == DOCS else _POLICY
                for name, value in {**_HEADERS, "Content-Security-Policy": policy}.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, cause = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            answer = JSONResponse({"detail": cause}, status, challenge)
        await answer(scope, receive_within_limit, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers, is_api = Headers(scope=scope), scope["path"].startswith("/api/")
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._access.knows(host):
            return 403, "the Host is not a name of this server; if it is one, give --allow-host"
        foreign = origin is not None and origin.partition("://")[2].lower() != host.lower()
        # A browser sends no Origin when another site's page embeds an address as a picture.
        if foreign or (is_api and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return 403, "requests from pages of another Origin are refused"
        needs_token = is_api and scope["path"] != HEALTH
        if needs_token and not self._access.admits(headers.get("authorization", "")):
            return 401, "this server needs its token: send 'Authorization: Bearer TOKEN'"
        if int(headers.get("content-length", 0)) > self._most_bytes:
            return 413, self._too_large
        return None
