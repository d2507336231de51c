"""What every page needs: a session, protection for its forms, and its templates."""

import hashlib
import hmac
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment

from lightsage.core.errors import LightsageError
from lightsage.models.analysis import Clue
from lightsage.models.team import RUN_PAGE, ApiKey, Scope
from lightsage.reports.html import templates
from lightsage.server.bodies import read_body, read_small
from lightsage.server.guard import admit, settings_of
from lightsage.server.refusals import status_of
from lightsage.service.api import Api
from lightsage.store import Store
from lightsage.store.access import SESSION_SECONDS

HOME = RUN_PAGE.rstrip("/")
_COOKIE = "lightsage_session"
router = APIRouter()


def _clue_link(clue: Clue) -> str:
    return f"/evals/attempts/{clue.result_id}" + (f"#e{clue.event_id}" if clue.event_id else "")


@cache
def _templates() -> Environment:
    return templates(_clue_link, str(__package__))


def _form_token(request: Request) -> str:
    """Only a page of this session knows it, and it does not give the session away."""
    return hashlib.sha256(
        f"form {request.cookies.get(_COOKIE)}".encode(errors="replace")
    ).hexdigest()


def render(request: Request, name: str, status: int = 200, **values: Any) -> HTMLResponse:
    values |= {"key": getattr(request.state, "key", None), "token": _form_token(request)}
    return HTMLResponse(_templates().get_template(f"{name}.html").render(values), status)


def see(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303)


def refusal(request: Request, error: LightsageError) -> Response:
    if error.code != "unauthorized":
        return render(request, "refused", status_of(error), error=error)
    back = {"next": request.url.path} if request.method == "GET" else {}
    return see(f"/sign-in?{urlencode(back)}")


def signed_in(*scopes: Scope) -> Callable[..., Api]:
    def visitor(request: Request) -> Api:
        key = Store(settings_of(request)).access.by_session(request.cookies.get(_COOKIE, ""))
        return admit(request, key, *scopes)

    return visitor


def _fields(request: Request, body: bytes) -> dict[str, str]:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise LightsageError("forbidden", "That form was sent from another site.")
    pairs = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


async def _own_form(request: Request) -> dict[str, str]:
    form = _fields(request, await read_body(request))
    if not hmac.compare_digest(form.pop("token", "").encode(), _form_token(request).encode()):
        raise LightsageError("forbidden", "That form is not of this session.", "Load it again.")
    return form


async def _open_form(request: Request) -> dict[str, str]:
    return _fields(request, await read_small(request))


# Parameters are filled in order, so put the visitor before the form.
Form = Annotated[dict[str, str], Depends(_own_form)]
Reading = Annotated[Api, Depends(signed_in("studio:read"))]
Running = Annotated[Api, Depends(signed_in("eval:run"))]
Writing = Annotated[Api, Depends(signed_in("eval:write"))]


@router.get("/")
def home() -> Response:
    return see(HOME)


@router.get("/sign-in")
def sign_in_page(request: Request, link: str = "") -> Response:
    after = request.query_params.get("next", "")
    if not link:
        return render(request, "sign_in", after=after, trouble="")
    key = Store(settings_of(request)).access.use_up(link, is_link=True)
    return _enter(request, key, after, "That link was used already, or is too old.")


@router.post("/sign-in")
def sign_in(request: Request, form: Annotated[dict[str, str], Depends(_open_form)]) -> Response:
    key = Store(settings_of(request)).access.by_key(form.get("key", ""))
    return _enter(request, key, form.get("next", ""), "That key is unknown or revoked.")


def _enter(request: Request, key: ApiKey | None, after: str, trouble: str) -> Response:
    if not key or "studio:read" not in key.scopes:
        trouble = "That key lacks the scope studio:read." if key else trouble
        return render(request, "sign_in", 401, after=after, trouble=trouble)
    response = see(after if after.startswith("/evals/") else HOME)
    session = Store(settings_of(request)).access.start_session(key.id)
    secure = request.url.scheme == "https" or request.headers.get("x-forwarded-proto") == "https"
    response.set_cookie(_COOKIE, session, SESSION_SECONDS, secure=secure, httponly=True)
    return response


@router.post("/sign-out")
def sign_out(request: Request, _visitor: Reading, _form: Form) -> Response:
    Store(settings_of(request)).access.use_up(request.cookies[_COOKIE], is_link=False)
    response = see("/sign-in")
    response.delete_cookie(_COOKIE)
    return response


@router.get("/static/{name}")
def static(name: Literal["studio.css", "studio.js"]) -> Response:
    own = files(str(__package__)).joinpath("static", name).read_text("utf-8")
    if name.endswith(".js"):
        return Response(own, media_type="text/javascript")
    return Response(_templates().get_template("report.css").render() + own, media_type="text/css")
