"""Assemble the routes, the page and the access checks into one application."""

import errno
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from bao_kernels.errors import BaofieldError, InputError
from bao_service.api.access import Guard, problem
from bao_service.api.jobs import Jobs
from bao_service.api.models import Problem
from bao_service.api.options import Options
from bao_service.api.queue import Queue
from bao_service.api.routes import jobs as job_routes
from bao_service.api.routes import results, uploads
from bao_service.jobs.kinds import KINDS
from bao_service.store.fence import DiskFullError

# The page holds no data, so it needs no token: a browser could not send one for it.
_PAGE = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    "/app.js": ("app.js", "text/javascript"),
    "/plots.js": ("plots.js", "text/javascript"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src blob: data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_SCHEMAS = "#/components/schemas/"


def create_app(options: Options, jobs: Jobs, token: str) -> FastAPI:
    """Return the service. Its queue works for as long as it is served."""
    queue = Queue(jobs, options.scheduler)
    app = FastAPI(
        title="baofield",
        version=version("baofield"),
        openapi_url="/v1/openapi.json",
        docs_url=None,  # Both of these pages load scripts from other sites.
        redoc_url=None,
        lifespan=lambda _: queue.working(),
        responses={"4XX": {"model": Problem, "description": "The request was refused."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.jobs, app.state.queue = jobs, queue
    for module in (job_routes, results, uploads):
        app.include_router(module.router, prefix="/v1")
    for path, (name, media_type) in _PAGE.items():
        app.add_route(path, _page_file(name, media_type), include_in_schema=False)
    for error in (HTTPException, RequestValidationError, BaofieldError, ClientDisconnect, OSError):
        app.add_exception_handler(error, _explain)
    app.add_middleware(
        Guard,
        token=token,
        hosts=(options.host, *options.allowed_hosts),
        public_paths=_PAGE,
        max_upload_bytes=options.max_upload_bytes,
    )
    generate = app.openapi
    app.openapi = lambda: _completed(generate())  # type: ignore[method-assign]
    return app


def _page_file(name: str, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    async def serve(_: Request) -> Response:
        content = (Path(__file__).parent / "page" / name).read_bytes()
        return Response(content, media_type=media_type, headers=_PAGE_HEADERS)

    return serve


async def _explain(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, dict(error.headers or {}))
        case RequestValidationError():
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"][1:])) or first["loc"][0]
            if first["type"] == "json_invalid" or where == "body":
                return problem(422, "The body must be a JSON object, sent as application/json.")
            return problem(422, f"{where}: {first['msg']}")
        case DiskFullError() | OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return problem(507, "The service's disk is full. Delete some jobs or uploads.")
        case BaofieldError():
            return problem(422 if isinstance(error, InputError) else 409, str(error))
        case ClientDisconnect():
            return problem(400, "The request was cut short.")
        case FileNotFoundError():
            return problem(409, "The job's files changed while they were read. Try again.")
    raise error


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """Add the token and the schema of each kind of job, which the routes do not declare."""
    specs: Any = [(kind.spec, "validation") for kind in KINDS.values()]
    references, schemas = models_json_schema(specs, ref_template=_SCHEMAS + "job.{model}")
    components = document["components"]
    components["schemas"] |= {f"job.{name}": schema for name, schema in schemas["$defs"].items()}
    components["schemas"]["Job"] = {"oneOf": list(references.values()), "required": ["kind"]}
    for path in ("/v1/jobs", "/v1/validate"):
        body = document["paths"][path]["post"]["requestBody"]
        body["content"]["application/json"]["schema"] = {"$ref": f"{_SCHEMAS}Job"}
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}
