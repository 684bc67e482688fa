"""`nasyolo schema`."""

import click

from nasyolo.cli.console import print_json
from nasyolo.cli.options import examples
from nasyolo.space import schema as spaces


@click.command(epilog=examples("schema > space.schema.json"))
def schema() -> None:
    """Print the JSON Schema of spaces, with which an editor completes and checks them."""
    print_json(spaces.schema())
