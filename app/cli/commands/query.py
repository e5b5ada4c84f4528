"""`topstream query`."""

import json
import re
import sys
from typing import Annotated, Any
from urllib.parse import quote, urlencode, urlsplit

import typer

from ....agents.failures import FatalError
from ....config.printable import printable
from ..exits import exit_statuses

_TIMEOUT_S = 40  # a worker gives up on a query sooner


def query(
    url: Annotated[str, typer.Argument(help="A worker with the serve role, such as http://localhost:6066.")],
    ranking: Annotated[str, typer.Argument(help="The ranking's name.")],
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TIME",
            help="ISO 8601, epoch ms or now-1h.",
            show_default="the newest window; for movers, the newest full one",
        ),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Like --from.", show_default="now")] = None,
    k: Annotated[int | None, typer.Option("-k", help="How many items.", show_default="the ranking's k")] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Once for each group field.", show_default="all")
    ] = None,
    movers: Annotated[bool, typer.Option("--movers", help="What rose and fell against the range before.")] = False,
    baseline: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Movers against the range this much earlier, such as 1d.")
    ] = None,
    item: Annotated[str | None, typer.Option(help="One item's bounds over time: text, or JSON.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The API's answer as it is.")] = False,
    token: Annotated[
        str | None, typer.Option(envvar="TOPSTREAM_TOKEN", show_envvar=True, help="The worker's http.token.")
    ] = None,
) -> None:
    """Ask a worker about any range of time.

    \b
    Examples:
      topstream query localhost:6066 top-urls --from now-1h --group country=de
      topstream query localhost:6066 top-urls --from now-15m --movers --baseline 1d
      topstream query localhost:6066 top-urls --from now-1d --item /cart
    """
    movers = movers or baseline is not None
    if item is not None and (movers or k is not None):
        raise typer.BadParameter("it goes with neither --movers, --baseline nor -k", param_hint="--item")
    if not all("=" in pair for pair in group or ()):
        raise typer.BadParameter("should be FIELD=VALUE", param_hint="--group")
    if token and not re.fullmatch("[!-~]+", token := token.strip()):
        raise typer.BadParameter("should be printable ASCII with no space", param_hint="--token")
    endpoint = "movers" if movers else "top" if item is None else "item"
    named = {"from": start, "to": end, "k": k, "baseline": baseline, "item": item}
    pairs: list[Any] = [pair for pair in named.items() if pair[1] is not None]
    pairs += [tuple(f"group.{pair}".split("=", 1)) for pair in group or ()]
    path = f"/api/v1/rankings/{quote(ranking, safe='', errors='replace')}/{endpoint}"
    with exit_statuses():
        body = _get(_base_url(url), f"{path}?{urlencode(pairs, errors='replace')}", token)
        _print(endpoint, body, as_json)


def _print(endpoint: str, body: bytes, as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(body + b"\n")
        sys.stdout.flush()
        return
    from ...render.query_tables import answer_table
    from ...render.tables import stdout_console

    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    stdout_console().print(answer_table(endpoint, body))


def _base_url(url: str) -> str:
    """The worker's address as a URL with no query or fragment, so that one copied from a browser works too."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and parts.username is None:
            return f"{parts.scheme}://{parts.netloc}{quote(parts.path.rstrip('/'), safe='/%')}"
    except ValueError:
        pass
    raise typer.BadParameter("should be like http://localhost:6066, with no user or password", param_hint="URL")


def _get(base: str, path: str, token: str | None) -> bytes:
    """The body of a successful answer. Any other outcome raises an error that tells the user what to do."""
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    request = Request(base + path)
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        try:
            reply = urlopen(request, timeout=_TIMEOUT_S)
        except HTTPError as refused:
            reply = refused
        with reply:
            status, body = reply.status, reply.read()
    except (OSError, HTTPException, UnicodeError) as error:
        raise FatalError(f"can't reach {base}: {getattr(error, 'reason', error)}") from None
    fields = _json_object(body)
    if status == 200 and "ranking" in fields:
        return body
    if status == 401:
        raise FatalError(f"{base} needs {'another' if token else 'a'} token: give it with --token or TOPSTREAM_TOKEN")
    if "error" not in fields:
        raise FatalError(f"{base} does not answer as topstream's API does (HTTP status {status})")
    if status in (400, 404) and fields.get("code") != "no_serve_role":
        raise typer.BadParameter(printable(str(fields["error"])))
    raise FatalError(f"{base} answers {status}: {fields['error']}")


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}
