"""The page at `/`. Its files hold no data, so they are served without the token."""

from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # Items are written by strangers. Trusted types make the browser refuse to turn any string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_page(application: web.Application) -> None:
    def add_file(path: str, body: bytes, content_type: str) -> None:
        async def send(_: web.Request) -> web.Response:
            return web.Response(body=body, content_type=content_type, charset="utf-8", headers=_HEADERS)

        application.router.add_get(path, send)

    for file in (files("topstream.app.http") / "page").iterdir():
        if content_type := _CONTENT_TYPES.get(PurePath(file.name).suffix):
            add_file("/" if file.name == "index.html" else f"/page/{file.name}", file.read_bytes(), content_type)
