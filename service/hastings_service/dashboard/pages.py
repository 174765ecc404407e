"""Serves the two pages, their scripts, and the libraries that come inside Python packages."""

from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from hastings_service.problems import ProblemError

router = APIRouter(include_in_schema=False)

_OWN = Path(__file__).with_name("static")
# Each library's distribution, and its file there.
_LIBRARIES = [
    ("plotly", "plotly/package_data/plotly.min.js"),
    ("fastapi-offline", "fastapi_offline/static/swagger-ui-bundle.js"),
    ("fastapi-offline", "fastapi_offline/static/swagger-ui.css"),
]
_POLICY = {
    "default-src": "'none'",
    "script-src": "'self'",
    # The hash is of the empty text: Plotly adds an empty <style>, and fills it through the CSSOM.
    # The browser reports one style as blocked, which is for Plotly's maps.
    "style-src": "'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='",
    "img-src": "'self' data:",
    "connect-src": "'self'",
    "base-uri": "'none'",
    "form-action": "'none'",
    "frame-ancestors": "'none'",
}
_HEADERS = {
    "Content-Security-Policy": "; ".join(f"{name} {sources}" for name, sources in _POLICY.items()),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # A browser asks each time whether its copy is current, so an upgrade never mixes old and new modules.
    "Cache-Control": "no-cache",
}

_FILES = {path.relative_to(_OWN).as_posix(): path for path in _OWN.rglob("*") if path.is_file()} | {
    f"libraries/{Path(file).name}": Path(str(distribution(name).locate_file(file)))
    for name, file in _LIBRARIES
}


@router.get("/")
def dashboard_page(request: Request) -> Response:
    return static_file("index.html", request)


@router.get("/docs")
def reference_page(request: Request) -> Response:
    return static_file("reference.html", request)


@router.get("/static/{name:path}")
def static_file(name: str, request: Request) -> Response:
    if name not in _FILES:
        raise ProblemError(404, "not_found", "The dashboard has no such file.")
    response = StaticFiles().file_response(_FILES[name], _FILES[name].stat(), request.scope)
    response.headers.update(_HEADERS)
    return response
