"""Rendering templates to self-contained HTML pages, which make no network requests."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from restabench.io.files import sanitize_filename
from restabench.paths import get_bundled_directory
from restabench.reports.components import Cell, Figure, Panel, format_cell, group_interval_columns
from restabench.reports.exports import EXPORT_FORMATS
from restabench.reports.figures.chart import Chart
from restabench.reports.figures.files import render_charts
from restabench.reports.figures.style import format_count
from restabench.reports.glossary import Glossary

_MAX_FILE_STEM_LENGTH = 100


class Download(NamedTuple):
    """A download link.

    Attributes
    ----------
    file_name : the name that the browser saves it under
    url : its target
    data_url : its content, for a page that is opened from disk. A browser then ignores a link's
        `download` attribute, and displays the file if it can.
    """

    file_name: str
    url: str
    data_url: str | None = None


# Stores a download, given the stem and the suffix of its name, and its content.
type DownloadStore = Callable[[str, str, bytes], Download]
# The content of each chart's file, by file format.
type FigureFiles = Mapping[str, Mapping[Chart, bytes]]


def embed_download(stem: str, suffix: str, content: bytes) -> Download:
    """Store `content` in a data URL, to be saved as `stem` with `suffix`."""
    return Download(stem + suffix, _format_data_url(content))


def render_page(
    template: str,
    store_download: DownloadStore = embed_download,
    figure_files: FigureFiles | None = None,
    **context: Any,
) -> str:
    """Render a page.

    Parameters
    ----------
    template : the name of a template that extends `base.html`
    store_download : stores each panel's downloads. By default, they are embedded in the page.
    figure_files : the files of the figures in `context`. By default, SVG is rendered for each.
    **context : the template's variables
    """
    files = figure_files or {"svg": render_charts(find_charts(context))}
    defaults = {"site": None, "provenance": None, "stale_reason": None, "glossary": Glossary()}
    return (
        _get_environment()
        .get_template(template)
        .render(
            defaults | context,
            export_panel=partial(_export_panel, store_download, files),
            get_svg=lambda figure: Markup(files["svg"][figure.chart].decode()),
        )
    )


def find_charts(value: Any) -> Iterator[Chart]:
    """Yield the chart of each figure in `value`, which may nest dicts, lists and tuples."""
    if isinstance(value, Figure):
        yield value.chart
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from find_charts(item)


def _export_panel(
    store_download: DownloadStore,
    figure_files: FigureFiles,
    panel: Panel,
    prefix: str,
    is_displayed: bool,
) -> dict[str, Download]:
    """Store `panel` in each of its formats, and return the downloads by the formats' names."""
    stem = "-".join(re.findall("[a-z0-9]+", f"{prefix} {panel.title}".lower()))
    if isinstance(panel, Figure):
        table, table_formats = panel.data, list(EXPORT_FORMATS[:1])
        files = {
            name.upper(): (f".{name}", by_chart[panel.chart])
            for name, by_chart in figure_files.items()
        }
    else:
        table, table_formats, files = panel, list(EXPORT_FORMATS), {}
    if table:
        for name, suffix, export in table_formats:
            files[name] = suffix, export(table).encode(errors="replace")
    downloads = {}
    for name, (suffix, content) in files.items():
        download = store_download(stem[:_MAX_FILE_STEM_LENGTH], suffix, content)
        # Browsers always save CSV, and the page's script copies an SVG that is displayed.
        needs_copy = suffix != ".csv" and not (suffix == ".svg" and is_displayed)
        if needs_copy and not download.url.startswith("data:"):
            download = download._replace(data_url=_format_data_url(content))
        downloads[name] = download
    return downloads


def _format_data_url(content: bytes) -> str:
    return f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"


@cache
def _get_environment() -> Environment:
    directory = get_bundled_directory("reports/templates")
    environment = Environment(
        loader=FileSystemLoader(directory),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    script = (directory / "site.js").read_text("utf-8")
    environment.globals |= {
        "style": Markup((directory / "site.css").read_text("utf-8")),
        "script": Markup(script),
        # The Content Security Policy allows only the script with this hash.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    environment.filters |= {
        "number": _format_html_cell,
        "anchor": sanitize_filename,
        "column_groups": group_interval_columns,
        "abbreviate": format_count,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests["figure"] = lambda panel: isinstance(panel, Figure)
    return environment


def _format_html_cell(cell: Cell, decimals: int | None = 4) -> str:
    text = format_cell(cell, decimals)
    return text if isinstance(cell, str) else text.replace("-", "\N{MINUS SIGN}")
