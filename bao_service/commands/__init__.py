"""The commands that run the service or talk to it. They import little until they are called."""

import typer

from bao_service.commands.remote import cancel, delete, fetch, resume, status, submit, watch
from bao_service.commands.serve import serve


def register(app: typer.Typer) -> None:
    """Add these commands to the command line."""
    for command in (serve, submit, status, watch, cancel, resume, fetch, delete):
        app.command()(command)
