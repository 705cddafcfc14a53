"""What a page shows, as one typed value that lives in its URL. No other module reads or writes the URL's query.

A page reads its `Address` once, `settle`s what the link left open, and draws everything from the result. A click calls
`go`, which puts the next address in the URL and draws the whole page again.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NoReturn, Self, TypeVar, get_origin

import streamlit as st
from pydantic import BaseModel, ConfigDict, ValidationError
from streamlit.delta_generator import DeltaGenerator

from pages.components import layout

T = TypeVar("T")
_DRAFT = "draft"  # names what has been typed into forms, and so stays whatever the address


class Address(BaseModel):
    """Each field is a parameter of the URL, and a tuple is one that may be repeated. Defaults are left out.

    Attributes:
        resets: for a field, the others that go back to their defaults when it changes. Another `run` resets all
            but the `view`.
    """

    model_config = ConfigDict(frozen=True, validate_by_name=True, allow_inf_nan=False, str_max_length=500)
    resets: ClassVar[Mapping[str, Collection[str]]] = {}

    run: str = ""

    @classmethod
    def read(cls) -> Self:
        """The address in the URL. A parameter that cannot be read keeps its default."""
        values: dict[str, Any] = {}
        for name, field in cls.model_fields.items():
            parameter = field.alias or name
            if texts := st.query_params.get_all(parameter):
                values[parameter] = texts if get_origin(field.annotation) is tuple else texts[-1]
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            for problem in error.errors():
                values.pop(str(problem["loc"][0]), None)
            return cls.model_validate(values)

    def query(self) -> dict[str, list[str]]:
        """The parameters of a link to this address."""
        values = self.model_dump(by_alias=True, exclude_defaults=True)
        return {key: list(map(str, value if isinstance(value, tuple) else [value])) for key, value in values.items()}

    def settle(self, **values: Any) -> Self:
        """The address with `values` for what the link left open or got wrong. It takes the link's place in the URL.

        So a default, such as the newest run, is chosen once, and does not move when another run appears.
        """
        settled = self.model_validate(dict(self) | values)
        query = settled.query() | ({_DRAFT: [draft_name()]} if draft_name() else {})
        if query != {parameter: st.query_params.get_all(parameter) for parameter in st.query_params}:
            st.query_params.from_dict(query)
        return settled

    def but(self, **changes: Any) -> Self:
        """The address that `changes` lead to. None stands for a field's default."""
        values = dict(self)
        changed = self.model_validate(_without_none(values | changes))
        for field in changes:
            if getattr(changed, field) != getattr(self, field):
                values |= dict.fromkeys(values.keys() - {"view"} if field == "run" else self.resets.get(field, ()))
        return self.model_validate(_without_none(values | changes))

    def go(self, **changes: Any) -> NoReturn:
        """Ends this run of the script, or this callback, and draws the page with `changes`."""
        self.read().but(**changes).settle()
        st.rerun()

    def toggle(self, **changes: Any) -> NoReturn:
        """Like `go`, but if these values are set already, they are cleared."""
        self.go(**(dict.fromkeys(changes) if self.has(**changes) else changes))

    def has(self, **values: Any) -> bool:
        return self.model_validate(dict(self) | values) == self

    def widget(
        self, field: str, shown: Any = None, parse: Callable[[Any], Any] | None = None, *, in_dialog: bool = False
    ) -> dict[str, Any]:
        """The arguments that make any widget show a field, and change it.

        If the widget holds the value in another form, that is `shown`, and `parse` turns one back. One `in_dialog`
        draws only that again, since a dialog blinks when its page is drawn. The dialog must then `read` the address.
        """
        value = getattr(self, field) if parse is None else shown
        value = list(value) if isinstance(value, tuple) else value
        name = f"{type(self).__name__}.{field}"
        number = st.session_state.get(name, 0)
        if st.session_state.get(f"{name}.{number}", value) != value:
            # Something else has changed it. With the old key, the browser's next tick could bring the old value back.
            number = st.session_state[name] = number + 1
        key = f"{name}.{number}"
        if key not in st.session_state:
            st.session_state[key] = value

        def on_change() -> None:
            chosen = st.session_state[key]
            self.read().but(**{field: chosen if parse is None else parse(chosen)}).settle()
            if not in_dialog:
                st.rerun()

        # Without `persist_state` the value is sent once. A widget whose code reaches the browser after the page's next
        # run would start from its default, and report that as the user's choice.
        return {"key": key, "on_change": on_change, "persist_state": "session"}

    def switch(self, field: str, label: str, titles: Mapping[T, str], **more: Any) -> T:
        """A row of buttons for a field, and the one that is on. A value that is not offered stands for the first."""
        return layout.switch(label, titles, **self._one_of(field, titles), **more)

    def select(self, field: str, label: str, titles: Mapping[T, str], **more: Any) -> T:
        """Like `switch`, as a select box."""
        return layout.select(label, titles, **self._one_of(field, titles), **more)

    def _one_of(self, field: str, options: Collection[Any]) -> dict[str, Any]:
        value = getattr(self, field)
        return self.widget(field, value if value in options else next(iter(options)), lambda option: option)

    def tabs(self, field: str, titles: Mapping[Any, str], **more: Any) -> DeltaGenerator:
        """Draws tabs, and returns the container of the open one."""
        return self.all_tabs(field, titles, **more)[list(titles).index(getattr(self, field))]

    def all_tabs(self, field: str, titles: Mapping[Any, str], **more: Any) -> Sequence[DeltaGenerator]:
        by_title = {title: option for option, title in titles.items()}
        widget = self.widget(field, titles[getattr(self, field)], by_title.get, **more)
        # Tabs take no `persist_state`, and need none: every run tells the browser which is open.
        return st.tabs(list(by_title), key=widget["key"], on_change=widget["on_change"])

    def page_of(self, items: Sequence[T], size: int, field: str = "page") -> Sequence[T]:
        """Buttons that turn the pages, and the items of the open one. A page past the end shows the last."""
        pages = max(1, -(-len(items) // size))
        page = min(getattr(self, field), pages)
        if pages > 1:
            st.pagination(pages, max_visible_pages=5, **self.widget(field, page, int))
        return items[(page - 1) * size : page * size]


def _without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in values.items() if value is not None}


def draft_name() -> str:
    return st.query_params.get(_DRAFT, "")


def name_draft(name: str) -> None:
    if draft_name() != name:
        st.query_params[_DRAFT] = name
