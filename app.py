"""The dashboard's router. Start it with `fuzzlens` or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware

import fuzzlens.features  # noqa: F401
from pages.components import classroom, custom, navigation, starting
from pages.components.messages import show_error
from pages.components.routes import ROUTES


def main() -> None:
    classroom.detect_mode()
    navigation.apply_theme()
    custom.run_script("reconnect")
    classroom.notice()
    pages = [navigation.page(name) for name in navigation.PAGES]
    page = st.navigation(pages, position="top")
    starting.prepare_next_start()
    page.run()


# With a plain script, a first visit to /live would find the pages/ folder and bypass this router.
app = st.App(main, routes=ROUTES, middleware=[Middleware(classroom.ClassroomMiddleware)], on_script_error=show_error)
