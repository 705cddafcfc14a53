"""What the dashboard serves beside Streamlit's own routes."""

from functools import partial
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse
from starlette.routing import Route

from fuzzlens.paths import ASSETS
from fuzzlens.views.html import WEB
from pages.components import controls
from pages.components.navigation import HOME_PAGE, OTHER_NAMES, PAGES

# Matches `server.baseUrlPath`, if there is one. Streamlit's configuration cannot be read before the app is built.
_BASE = "/{base:path}"
_HIDE_SCRIPT_STATUS = '<style>[data-testid="stStatusWidget"] { display: none; }</style>'


def _first_html(request: Request) -> HTMLResponse:
    """Streamlit's own index.html, with `first.js`, and with its "running" sign hidden from the start.

    That sign has a Stop button, which stops the page's script and not the run. Our style sheet hides it too, but
    arrives only with the page, and a slow first load leaves time for a click on the wrong Stop.
    """
    html = (files("streamlit") / "static" / "index.html").read_text(encoding="utf-8")
    script = (WEB / "first.js").read_text(encoding="utf-8")
    html = html.replace("</head>", f"{_HIDE_SCRIPT_STATUS}<script>{{{script}}}</script></head>")
    return HTMLResponse(html, headers={"Cache-Control": "no-cache"})


def _redirect(name: str, request: Request) -> RedirectResponse:
    """Streamlit knows each page by one name, and its default page only as `/`."""
    query = f"?{request.url.query}" if request.url.query else ""
    return RedirectResponse(f"./{name}{query}")


def _mutator_picture(name: str, request: Request) -> FileResponse:
    return FileResponse(ASSETS / "mutators" / name)


def _plotly(request: Request) -> FileResponse:
    """Plotly's own copy of plotly.js, so that charts need no network."""
    script = files("plotly") / "package_data" / "plotly.min.js"
    return FileResponse(str(script), media_type="text/javascript")


ROUTES = [
    Route(f"{_BASE}fuzzlens/plotly.min.js", _plotly),
    Route(f"{_BASE}fuzzlens/control", controls.endpoint, methods=["POST"]),
    *(
        Route(f"{_BASE}fuzzlens/mutators/{path.name}", partial(_mutator_picture, path.name))
        for path in (ASSETS / "mutators").glob("*.png")
    ),
    Route("/", _first_html),
    *(Route(f"{_BASE}{name}", partial(_redirect, page)) for name, page in {HOME_PAGE: "", **OTHER_NAMES}.items()),
    *(Route(f"{_BASE}{name}", _first_html) for name in PAGES if name != HOME_PAGE),
]
