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
