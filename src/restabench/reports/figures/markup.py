"""Post-processing matplotlib's SVG, so that many figures can be inlined in one HTML page."""

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from restabench.reports.figures.style import format_label

if TYPE_CHECKING:
    from matplotlib.artist import Artist

_SVG_NAMESPACE = "http://www.w3.org/2000/svg"
_XLINK_NAMESPACE = "http://www.w3.org/1999/xlink"
_HREF = f"{{{_XLINK_NAMESPACE}}}href"
_TOOLTIP_ID_PREFIX = "tooltips:"
_EXCESS_DECIMALS = re.compile(r"(?<=\.\d)\d+")
_FONT_FAMILY = re.compile(r"; font-family: [^;]*")
# A page scrolls a figure rather than shrink it further, which keeps its text legible.
_MIN_SCALE = 0.96
_MAX_SCALE = 1.25


def set_tooltips(artist: Artist, tooltips: Iterable[str]) -> None:
    """Give the markers of `artist` the `tooltips`, one for each finite point.

    matplotlib has no tooltips. They are passed in the artist's id, and `simplify_svg` applies them.
    """
    artist.set_gid(_TOOLTIP_ID_PREFIX + json.dumps([format_label(text) for text in tooltips]))


def simplify_svg(svg: str, title: str) -> str:
    """Convert matplotlib's `svg` document to a compact element with the accessible name `title`.

    Ids and style sheets apply to the whole page, so both are removed. Markers are inlined, and
    clip paths are dropped, since every plot sets limits that include its data.
    """
    source = ElementTree.fromstring(svg.replace(f' xmlns="{_SVG_NAMESPACE}"', "", 1))
    _, _, width, height = source.attrib["viewBox"].split()
    min_width, max_width = _MIN_SCALE * float(width), _MAX_SCALE * float(width)
    root = Element(
        "svg",
        {
            "xmlns": _SVG_NAMESPACE,
            "xmlns:xlink": _XLINK_NAMESPACE,
            "viewBox": f"0 0 {width} {height}",
            "width": width,
            "height": height,
            "style": f"min-width: {min_width:.0f}px; --max-width: {max_width:.0f}px",
            "role": "img",
            "aria-label": title,
            "font-family": "Helvetica, Arial, sans-serif",
            "stroke-linejoin": "round",
        },
    )
    markers = {f"#{path.get('id')}": path for path in source.iterfind(".//defs/path")}
    for group in source.iterfind(".//g[@id]"):
        _add_tooltips(group)
    for element in _flatten_groups(source):
        root.append(_simplify_element(element, markers))
    return ElementTree.tostring(root, encoding="unicode")


def _add_tooltips(group: Element) -> None:
    if (group_id := group.attrib["id"]).startswith(_TOOLTIP_ID_PREFIX):
        tooltips = json.loads(group_id.removeprefix(_TOOLTIP_ID_PREFIX))
        # A collection with few points is written as paths, and any other artist as references.
        markers = group.findall(".//use") or group.findall("path")
        for marker, tooltip in zip(markers, tooltips, strict=False):
            ElementTree.SubElement(marker, "title").text = tooltip


def _flatten_groups(parent: Element) -> Iterable[Element]:
    """Yield the drawn elements. With plain text, matplotlib's groups carry only ids and clips."""
    for element in parent:
        if element.tag == "g":
            yield from _flatten_groups(element)
        elif element.tag not in ("defs", "metadata"):
            yield element


def _simplify_element(element: Element, markers: dict[str, Element]) -> Element:
    attributes = element.attrib
    element.tail = None
    attributes.pop("id", None)
    attributes.pop("clip-path", None)
    if element.tag == "use":
        element.tag = "path"
        attributes["d"] = markers[attributes.pop(_HREF)].attrib["d"]
        x, y = (float(attributes.pop(name)) for name in ("x", "y"))
        attributes["transform"] = f"translate({x:.1f} {y:.1f})"
    if element.tag == "path":
        attributes["d"] = _EXCESS_DECIMALS.sub("", " ".join(attributes.get("d", "").split()))
    elif element.tag == "text":
        attributes["style"] = _FONT_FAMILY.sub("", attributes["style"])
        if attributes["transform"].startswith("rotate(-0 "):
            del attributes["transform"]
    elif element.tag == "image":
        attributes["xlink:href"] = attributes.pop(_HREF)
    return element
