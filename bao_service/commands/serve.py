"""`baofield serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bao_service.commands.errors import plain_errors


def serve(
    data: Annotated[Path, Option(help="The folder for uploads and jobs.")],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(help="Another name by which clients reach the service.")
    ] = None,
    cores: Annotated[
        int | None,
        Option(min=1, envvar="BAOFIELD_THREADS", help="The cores that jobs share. Default: all."),
    ] = None,
    job_cores: Annotated[
        int | None, Option(min=1, help="The cores of a job that asks for none. Default: all.")
    ] = None,
    memory: Annotated[
        float | None, Option(min=0.001, help="The GB that jobs share. Default: what is free.")
    ] = None,
    max_upload: Annotated[float, Option(min=0, help="The largest upload, in GB.")] = 10,
    max_queue: Annotated[int, Option(min=1, help="The most jobs that may be unfinished.")] = 1000,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run chains on this Dask scheduler's workers.")
    ] = None,
) -> None:
    """Take jobs over HTTP, and show them on a web page.

    The token is BAOFIELD_TOKEN, or else is generated and shown.
    """
    with plain_errors():
        from bao_service.api import server
        from bao_service.api.options import Options

        options = Options(
            data=data.expanduser().absolute(),
            host=host,
            port=port,
            allowed_hosts=tuple(allow_host or ()),
            cores=cores,
            job_cores=job_cores,
            memory_bytes=round(memory * 1e9) if memory else None,
            max_upload_bytes=round(max_upload * 1e9),
            max_queue=max_queue,
            scheduler=scheduler,
        )
        server.serve(options)
