import json
import re
from xml.etree import ElementTree

from streamlit.testing.v1 import AppTest

from pages.components import navigation
from pages.components.messages import INVISIBLE_CUT


def open_page(name, state=None, **query):
    """Runs a page's script once, with `state` in its session and `query` in its URL."""
    app = AppTest.from_file(str(navigation.script_of(name)), default_timeout=300)
    app.query_params.update(query)
    for key, value in (state or {}).items():
        app.session_state[key] = value
    return rerun(app)


def health_check(model, data):
    return open_page("models", model=model, data=data, view="check")


def rerun(app):
    app.run()
    assert not app.exception
    return app


def labelled(widgets, label):
    return next(widget for widget in widgets if widget.label == label)


def button(app, label):
    return labelled(app.button, label)


def click(app, label):
    button(app, label).click()
    return rerun(app)


def unescaped(markdown):
    return markdown.replace(INVISIBLE_CUT, "").replace("\\", "")


def said(elements):
    """The text of some elements, as a reader sees it."""
    return unescaped(" ".join(element.value for element in elements))


def markup(app):
    """All the HTML that a page has written itself."""
    return " ".join(element.proto.body for element in app.get("html"))


def tables(app):
    """The text in each table that a page has written: a list of rows for each, with the header first."""
    roots = [ElementTree.fromstring(table) for table in re.findall("<table.*?</table>", markup(app), re.DOTALL)]
    return [[["".join(cell.itertext()) for cell in row] for row in root] for root in roots]


def component_data(app, name):
    """What each of the page's `assets/web/NAME.js` components was given."""
    components = [element.proto for element in app.get("bidi_component")]
    return [json.loads(component.json) for component in components if component.component_name == f"fuzzlens_{name}"]


def controls_data(app):
    """What the page's Pause, Resume and Stop were given, or None if it has none."""
    return next(iter(component_data(app, "controls")), None)


def shown_findings(app):
    (grid,) = component_data(app, "grid")
    return [tile["id"] for tile in grid["tiles"]]
