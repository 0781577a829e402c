from importlib.util import find_spec

import click

from demur.cli.common import base_flag, config_flag
from demur.errors import UsageError


@click.command("mcp")
@base_flag
@config_flag
@click.option("--contract", metavar="FILE", help="What the work must do. It is frozen for the case.")
@click.option("--author", metavar="FAMILY", help="Whose model the client is: anthropic, openai, google, ...")
@click.option("--same-family", is_flag=True, help="Let the author's family review when there is no other.")
def command(**flags: str | bool | None) -> None:
    """Serve review, check, show, gaps, build and resume to an agent.

    It speaks MCP on standard input and output. These flags are yours to set: no tool takes them as arguments.
    """
    if not find_spec("mcp"):
        remedy = "Install demur again with it: `uv tool install '.[mcp]'` in demur's checkout."
        raise UsageError("`demur mcp` needs the `mcp` extra, which is not installed.", remedy)
    from demur.integrations.mcp import serve

    serve(flags)
