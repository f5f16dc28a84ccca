"""Pieces of one self-contained page. All text is escaped here."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from PIL import Image

_LONGEST_SIDE = 900
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; max-width: 76rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #dde }
th:first-child, td:first-child { text-align: left }
.row { display: flex; gap: .8rem; margin: .8rem 0 }
figure { flex: 1; margin: 0; min-width: 0; max-width: 38rem } img { width: 100% }
figcaption { font-size: .85rem; color: #556; overflow-wrap: anywhere }
"""


def page(title: str, parts: Iterable[str]) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>"
        f"<h1>{escape(title)}</h1>\n" + "\n".join(parts) + "</html>\n"
    )


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"


def pictures(captioned: Iterable[tuple[Image.Image, str]]) -> str:
    """Side by side."""
    figures = []
    for picture, caption in captioned:
        small, encoded = picture.copy(), io.BytesIO()
        small.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        small.save(encoded, "JPEG", quality=88)
        source = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
        figures.append(
            f'<figure><img alt="{escape(caption or "plot")}" src="{source}">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )
    return f'<div class="row">{"".join(figures)}</div>'
