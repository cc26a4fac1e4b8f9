"""Plots and pages that a notebook shows inline."""

import html
from pathlib import Path

from ralab._registry import PathArgument

_PAGE_HEIGHT_PIXELS = 800


class Plot:
    """A plot as SVG."""

    def __init__(self, svg: str) -> None:
        self.svg = svg

    def save(self, path: PathArgument) -> None:
        """Writes the SVG to `path`."""
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


class Page:
    """A self-contained HTML document."""

    def __init__(self, document: str) -> None:
        self.html = document

    def save(self, path: PathArgument) -> None:
        """Writes the document to `path`."""
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and script apart from those of the notebook.
        size = f'width="100%" height="{_PAGE_HEIGHT_PIXELS}"'
        return f'<iframe sandbox="allow-scripts" {size} srcdoc="{html.escape(self.html)}"></iframe>'
