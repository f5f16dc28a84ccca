from pathlib import Path
from typing import Annotated

from typer import Option

from countlens.cli import console, options
from countlens.errors import require_extra


def serve(
    host: Annotated[str, Option(help="Any but a loopback address needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    model: Annotated[
        list[str] | None,
        Option(help="A model to serve; repeat it for more. By default crowd and compact."),
    ] = None,
    project: Annotated[
        Path, Option(help="Where the page keeps pictures, corrections and new models.")
    ] = Path("countlens-project"),
    token: Annotated[
        str | None,
        Option(envvar="COUNTLENS_TOKEN", help="What clients must send as a Bearer token."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A further name of this server.")
    ] = None,
    max_megabytes: Annotated[float, Option(min=0.001, help="The largest request.")] = 100,
    max_waiting: Annotated[int, Option(min=1, help="Further requests get a 503.")] = 32,
    device: options.Device = "auto",
) -> None:
    """Serve the web page and the HTTP interface."""
    require_extra("server", "fastapi", "fastapi_offline", "python_multipart", "uvicorn")
    from countlens.server import app
    from countlens.server.access import Access
    from countlens.server.models import Served
    from countlens.server.project import Project

    def warn(message: str) -> None:
        console.say(f"warning: {message}")

    access, folder = Access(host, token, tuple(allow_host or ())), Project(project)
    with app.listen(host, port) as listener:
        served = Served(model or [], device, warn)
        server = app.create_app(served, folder, access, max_megabytes, max_waiting, warn)
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        address = f"{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
        console.say(f"Serving {', '.join(served.counters)} at http://{address}/ (Ctrl+C stops it)")
        app.run(server, listener)
