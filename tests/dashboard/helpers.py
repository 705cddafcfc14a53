import json

from streamlit.testing.v1 import AppTest

from benchmarks import ROOT


def open_page(name, state=None, **query):
    app = AppTest.from_file(str(ROOT / "pages" / name / "page.py"), default_timeout=60)
    app.query_params.update(query)
    for key, value in (state or {}).items():
        app.session_state[key] = value
    app.run()
    assert not app.exception
    return app


def button(app, label):
    return next(each for each in app.button if each.label == label)


def said(elements):
    return " ".join(element.value for element in elements).replace("\\", "")


def component_data(app, name):
    """What each of the page's `assets/web/NAME.js` components was given."""
    components = [element.proto for element in app.get("bidi_component")]
    return [json.loads(component.json) for component in components if component.component_name == f"fuzzlens_{name}"]


def offered_controls(app):
    return next(iter(component_data(app, "controls")), None)
