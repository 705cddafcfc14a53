"""The dashboard's router. Start it with `fuzzlens` or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware

from pages.components import classroom, frame
from pages.components.routes import ROUTES


def main() -> None:
    classroom.detect_mode()
    frame.apply_theme()
    classroom.notice()
    st.navigation([frame.page(name) for name in frame.PAGES], position="top").run()


# With a plain script, a first visit to /live would find the pages/ folder and bypass this router.
app = st.App(
    main, routes=ROUTES, middleware=[Middleware(classroom.ClassroomMiddleware)], on_script_error=frame.show_error
)
