"""Start the service on a data folder that it alone owns."""

import logging
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import uvicorn
from filelock import FileLock, Timeout

from bao_kernels.errors import InputError
from bao_service.api.access import LOOPBACK_HOSTS, service_token
from bao_service.api.app import create_app
from bao_service.api.job_process import open_executor
from bao_service.api.jobs import Jobs, log
from bao_service.api.models import Limits
from bao_service.api.options import MAX_BODY_BYTES, Options
from bao_service.jobs.estimates import format_bytes

# Requests that take longer to finish, such as downloads, are cut off; clients repeat them.
_SHUTDOWN_SECONDS = 2
# Longer than clients and proxies keep a connection, so that none is closed just as it is reused.
_IDLE_SECONDS = 125


def serve(options: Options) -> None:
    """Serve until Ctrl-C or SIGTERM. Unfinished jobs resume at the next start."""
    data = options.data
    _claim(data)
    try:
        lock = FileLock(data / "lock").acquire(timeout=2)  # A killed service may still be dying.
    except Timeout:
        raise InputError(f"Another service is using {data}.") from None
    with lock, _listen(options.host, options.port) as listener:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)

        token, generated = service_token(data / "token")
        jobs = Jobs(data, _limits(options))
        _announce(options, listener, jobs, token if generated else None)
        app = create_app(options, jobs, token)
        config = uvicorn.Config(
            app,
            log_level="warning",
            ws="none",
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        app.state.server = uvicorn.Server(config)
        with suppress(KeyboardInterrupt):
            app.state.server.run([listener])


def _claim(data: Path) -> None:
    """Refuse a folder in which the service's names already mean something else."""
    if not (data / "uploads").is_dir():
        for name in ("epochs", "jobs", "token"):
            if (data / name).exists():
                raise InputError(
                    f"{data / name} is not the service's. Give it a folder of its own."
                )
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    (data / "uploads").mkdir(exist_ok=True)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each reply waits 40 ms.
    return listener


def _limits(options: Options) -> Limits:
    with open_executor(options.scheduler, options.cores) as executor:  # Refuses a wrong address.
        cores, memory = executor.cores, executor.available_memory()
    if options.scheduler:  # A job's cores are then the threads of each chain, on another machine.
        cores = options.cores or cores
    job_cores = options.job_cores or (1 if options.scheduler else cores)
    return Limits(
        cores=cores,
        job_cores=min(job_cores, cores),
        memory_bytes=options.memory_bytes or memory,
        max_upload_bytes=options.max_upload_bytes,
        max_body_bytes=MAX_BODY_BYTES,
        max_queue=options.max_queue,
    )


def _announce(options: Options, listener: socket.socket, jobs: Jobs, token: str | None) -> None:
    host = options.host
    if host in ("0.0.0.0", "::"):
        host = (*options.allowed_hosts, "localhost")[0]
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    unfinished = sum(entry.active for entry in jobs.all())
    lines = [
        f"Serving {options.data} with {jobs.limits.cores} cores and "
        f"{format_bytes(jobs.limits.memory_bytes)} of memory. Jobs to resume: {unfinished}.",
        f"  Page:    {url}/" + (f"#token={quote(token)}" if token else ""),
        f"  Clients: export BAOFIELD_URL={url}" + (f" BAOFIELD_TOKEN={token}" if token else ""),
    ]
    if options.host not in LOOPBACK_HOSTS:
        lines.append("Warning: the token crosses the network unencrypted. Prefer an SSH tunnel.")
    print("\n".join(lines), flush=True)
