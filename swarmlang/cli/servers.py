"""The commands that start a server: `serve` and `lsp`."""

import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from swarmlang.cli.shared import PATH, debug_option, job, job_options
from swarmlang.extras import require
from swarmlang.serve.settings import TOKEN_VARIABLE, Settings


@click.command("serve")
@click.argument("file", type=PATH)
@click.option(
    "--host",
    default=Settings.host,
    show_default=True,
    help=f"Any address but loopback needs a token in {TOKEN_VARIABLE}.",
)
@click.option(
    "--port", type=int, default=Settings.port, show_default=True, help="0 takes a free one."
)
@click.option("--stdio", is_flag=True, help="Speak MCP on stdin and stdout, and open no port.")
@click.option(
    "--max-body-mb",
    type=float,
    default=Settings.max_body_mb,
    show_default=True,
    help="The largest request, uploads included.",
)
@click.option(
    "--max-requests",
    type=int,
    default=Settings.max_requests,
    show_default=True,
    help="Requests at once; more are refused with 503.",
)
@job_options
def serve_command(
    file: Path,
    host: str,
    port: int,
    stdio: bool,
    max_body_mb: float,
    max_requests: int,
    **options: Any,
) -> None:
    """Serve a swarm as an HTTP endpoint, as a model in OpenAI's API, and as an MCP tool."""
    from swarmlang.serve import serve, serve_stdio
    from swarmlang.serve.chat_requests import chat_input

    limits: dict[str, Any] = {"max_body_mb": max_body_mb, "max_requests": max_requests}
    with job(file, **options) as current:

        def announce(url: str) -> None:
            swarm = current.spec.loaded.swarm
            chat = "OpenAI's API at /v1, " if chat_input(swarm) else ""
            print(
                f"serving `{swarm.name}` at {url}: POST /run or /stream, {chat}"
                "MCP at /mcp, the schema at /openapi.json",
                file=sys.stderr,
                flush=True,
            )
            if current.as_json:
                current.show({"url": url}, str)

        if stdio:
            # The MCP library reads stdin on a thread, which would hold up Ctrl-C until a line came.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            with redirect_stdout(current.stdout):
                serve_stdio(current.spec, **limits)
        else:
            serve(current.spec, host=host, port=port, on_ready=announce, **limits)


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors add it
@debug_option
def lsp_command() -> None:
    """Start the language server, on standard input and output."""
    require("pygls", "lsp")
    from swarmlang.lsp.server import serve

    raise click.exceptions.Exit(serve())
