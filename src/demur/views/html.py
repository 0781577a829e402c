"""Pages are Jinja templates, named by their path in this package. Whatever goes into one is escaped."""

from pathlib import Path

from markupsafe import Markup

from demur.views.text import inert


def render(template: str, **values: object) -> str:
    import jinja2  # slow to load, and most commands show no page

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    return environment.get_template(template).render(values)
