"""Who may reach the server: its address, its names and its token."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from countlens.errors import UsageError

_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = None
    names: tuple[str, ...] = ()  # further names of this machine, such as a proxy's

    def __post_init__(self) -> None:
        if self.token is None and (self.names or not _is_loopback(self.host)):
            raise UsageError(
                "other machines could reach this server, so it needs a token: set COUNTLENS_TOKEN, "
                f"for example to {secrets.token_urlsafe(18)}"
            )
        token = self.token
        if token is not None and not (len(token) >= _SHORTEST_TOKEN and _fits_header(token)):
            raise UsageError(
                f"the token needs at least {_SHORTEST_TOKEN} ASCII characters, and no spaces"
            )

    def knows(self, host_header: str) -> bool:
        """A page whose own name was pointed at this machine still sends that name."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if _is_loopback(name) or name in map(str.lower, self.names):
            return True
        own = (self.host.lower(), socket.gethostname().lower())
        return not _is_loopback(self.host) and (name in own or _address(name) is not None)

    def admits(self, authorization: str) -> bool:
        if self.token is None:
            return True
        scheme, _, given = authorization.partition(" ")
        same = secrets.compare_digest(given.strip().encode(), self.token.encode())
        return same and scheme.lower() == "bearer"


def _fits_header(token: str) -> bool:
    return all("!" <= letter <= "~" for letter in token)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.lower() == "localhost"
