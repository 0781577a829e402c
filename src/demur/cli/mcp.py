"""`demur mcp`: serve reviews and builds to a coding agent."""

from importlib.util import find_spec

import click

from demur.cli.flags import base_flag, config_flag, contract_flag, same_family_flag
from demur.core.errors import UsageError


@click.command
@base_flag
@config_flag
@contract_flag
@click.option("--author", metavar="FAMILY", help="Whose model the client is: anthropic, openai, google, ...")
@same_family_flag
def mcp_command(**flags: str | bool | None) -> None:
    """Serve review, check, show, gaps, build and resume to an agent.

    It speaks MCP on standard input and output. These flags are yours to set: no tool takes them as arguments.
    """
    if not find_spec("mcp"):
        remedy = "Install demur again with it: `uv tool install '.[mcp]'` in demur's checkout."
        raise UsageError("`demur mcp` needs the `mcp` extra, which is not installed.", remedy)
    from demur.integrations.mcp import serve

    serve(flags)
