"""Bar charts as inline SVG. They carry no script and no colours: the page's style sheet themes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

import pygal  # type: ignore[import-untyped]
from markupsafe import Markup


@dataclass(frozen=True)
class Chart:
    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float | None]]
    """Stacked in this order. None is a gap."""
    write: Callable[[float], str]
    palette: str = "plain"
    is_horizontal: bool = False

    @property
    def is_empty(self) -> bool:
        return not any(value for values in self.series.values() for value in values)

    def svg(self) -> Markup:
        order = -1 if self.is_horizontal else 1  # pygal draws the first row at the bottom
        upright = pygal.StackedBar if len(self.series) > 1 else pygal.Bar  # stacking turns a gap into a zero
        chart = (pygal.HorizontalStackedBar if self.is_horizontal else upright)(
            width=400,
            height=50 + 24 * len(self.labels) if self.is_horizontal else 200,
            margin=6,
            margin_right=18,
            css=[],
            js=[],
            no_prefix=True,
            disable_xml_declaration=True,
            show_legend=False,
            style=pygal.style.Style(label_font_size=12, major_label_font_size=12),
            truncate_label=-1,
            max_scale=6,
            min_scale=2,
            value_formatter=self.write,
            order_min=0 if self.palette != "plain" else None,
            x_labels_major_every=(len(self.labels) + 4) // 5,
            show_minor_x_labels=self.is_horizontal,
        )
        chart.x_labels = list(self.labels[::order])
        for name, values in self.series.items():
            chart.add(name, list(values[::order]))
        chart.add_xml_filter(_without_scripts)
        return Markup(chart.render(is_unicode=True))


def _without_scripts(root: Element) -> Element:
    """pygal's tooltips need its script. The browser's own do the same from a <title>."""
    root.set("aria-hidden", "true")  # each chart has its figures in a table
    for parent in list(root.iter()):
        notes = {child.get("class"): child.text for child in parent if child.tag == "desc"}
        for child in list(parent):
            if child.tag in ("defs", "title", "desc"):
                parent.remove(child)
        if "value" in notes:
            SubElement(parent, "title").text = f"{notes.get('x_label', '')}: {notes['value']}"
    return root
