"""Pages from templates, in which users' text is always escaped."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


@cache
def _templates(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("yaop.pages")])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def render_page(package: str, template: str, /, **values: object) -> str:
    """Fill a template from the package's `templates` folder. It may extend `base.html`."""
    return _templates(package).get_template(template).render(values)
