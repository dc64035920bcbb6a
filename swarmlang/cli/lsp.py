import click

from swarmlang.cli.main import debug_option
from swarmlang.extras import require


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors add it
@debug_option
def command() -> None:
    """Start the language server, on standard input and output."""
    require("pygls", "lsp")
    from swarmlang.lsp.server import serve

    raise click.exceptions.Exit(serve())
