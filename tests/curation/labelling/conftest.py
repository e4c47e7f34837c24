"""One database and one App for all the tests here, because each takes many seconds to start."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import shapely

from tests.curation.labelling.browser_tab import Tab
from yaop.curation.labelling.database import fiftyone_database
from yaop.curation.labelling.session import labelling


@pytest.fixture(scope="package")
def fo(tmp_path_factory):
    with fiftyone_database(tmp_path_factory.mktemp("mongo")):
        import fiftyone

        yield fiftyone


@pytest.fixture(scope="package")
def shared_app(fo, browser):
    """The App's address, a browser context that caches the App's scripts, and the warnings that the App shows."""
    from yaop.curation.labelling.app_warnings import recorded_warnings
    from yaop.curation.labelling.server import listen, serving

    with (
        recorded_warnings() as warnings,
        serving(fo.Dataset(), listen(0), lambda path: True, warnings) as url,
        browser.new_context(viewport={"width": 1280, "height": 800}) as context,
    ):
        yield urlsplit(url), context, warnings


@pytest.fixture
def operate(fo, monkeypatch):
    """Runs an operator with the form's defaults, then these answers. Returns what the user is told.

    `request` is what else the App sends.
    The last form's fields are `operate.fields`, and its notices `operate.notices`.
    """
    from fiftyone.operators import executor

    from yaop.curation.labelling.server import plugin_folder

    monkeypatch.setattr(fo.config, "plugins_dir", str(plugin_folder()))
    registry = executor.OperatorRegistry()

    def run(session, name, sample=None, view=None, request=(), **answers):
        operator = registry.get_operator(f"@yaop/labelling/{name}")
        sent = {"dataset_name": session.samples.name, "current_sample": sample and sample.id, "view_name": view}
        sent["view"] = view and session.samples.load_saved_view(view)._serialize()
        ctx = executor.ExecutionContext(sent | dict(request) | {"params": answers}, executor.Executor())
        form = operator.resolve_input(ctx)
        run.fields = form.type.properties
        run.notices = " ".join(field.view.label for key, field in run.fields.items() if key.startswith("notice"))
        ctx.params.update({key: field.default for key, field in run.fields.items()} | answers)
        if errors := executor.ValidationContext(ctx, form, operator).errors:
            return errors[0].reason
        operator.execute(ctx)
        return next(each.params["message"] for each in ctx.executor._requests if "message" in each.params)

    return run


class Diamonds:
    """Stands in for SAM, whose weights the tests do not download. It draws a diamond in the box or around the click."""

    name = "diamonds"

    def outline(self, pixels, box=None, *, inside=(), outside=()):
        x1, y1, x2, y2 = box or shapely.Point(inside[0]).buffer(10).bounds
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        return shapely.Polygon([(x1, y), (x, y1), (x2, y), (x, y2)])


@pytest.fixture
def assistant(monkeypatch):
    monkeypatch.setattr("yaop.curation.labelling.outline_proposals.outline_assistant", lambda *_, **__: Diamonds())
    monkeypatch.setattr("yaop.curation.labelling.outline_operator.has_extra", lambda extra: True)
    return Diamonds


@pytest.fixture
def open_app(shared_app):
    """Opens a dataset in the App, optionally at a saved view, and returns the `Tab` once its grid is there."""
    address, context, warnings = shared_app
    warnings.clear()

    def open_tab(folder, view=None):
        session = stack.enter_context(labelling(folder, app=False))
        session.url = address._replace(path=f"/datasets/{session.samples.name}").geturl()
        tab = Tab(context, session, view)
        stack.callback(lambda: tab.page.close())
        return tab

    with ExitStack() as stack:
        yield open_tab
