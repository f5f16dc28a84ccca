"""Pictures out: overlays made from a picture and its counts alone."""

import io
import unicodedata

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from countlens.result import Count, Floats

# Told apart with any common form of colour blindness (after Okabe and Ito).
COLOURS = (
    (255, 176, 0),
    (86, 180, 233),
    (0, 190, 140),
    (230, 130, 185),
    (240, 228, 66),
    (0, 114, 178),
    (213, 94, 0),
    (255, 255, 255),
)
# Colour and opacity from no density to the most, growing in brightness.
_HEAT = np.array(
    [
        (60, 20, 140, 0),
        (110, 30, 170, 130),
        (215, 60, 110, 175),
        (252, 150, 40, 200),
        (255, 245, 130, 220),
    ]
)
_FAINTEST_PEAK = 0.01  # so that the noise of an empty picture is not stretched into a crowd
_LONGEST_CAPTION = 60
_WARNING_COLOUR = (255, 60, 50)
_MOST_WARNINGS = 4
_PANEL = (15, 15, 20, 205)
_LABEL_WEIGHT = 1000  # the legend would rather hide this many points than a zone's label


def overlay(picture: Image.Image, counts: list[Count]) -> Image.Image:
    """A heat map for a crowd, dots for each prompt, the zones and a legend.

    `picture` may be a shrunk copy of the one that was counted.
    """
    canvas = picture.convert("RGB")
    zoom = np.divide(canvas.size, (counts[0].width, counts[0].height))
    for count in counts:
        if count.density is not None:
            heat = heat_map(count.density, canvas.size)
            canvas.paste(heat, mask=heat)
    pen = ImageDraw.Draw(canvas, "RGBA")
    entries, dotted = [], 0
    for count in counts:
        colour = tuple(int(channel) for channel in _HEAT[2, :3])
        if count.density is None:
            colour = COLOURS[dotted % len(COLOURS)]
            _draw_dots(pen, count.points * zoom, canvas.size, colour)
            dotted += 1
        entries.append((colour, caption(count)))
    taken = [count.points * zoom for count in counts] + _draw_zones(pen, counts, zoom, canvas.size)
    warnings = [(_WARNING_COLOUR, _shortened(warning)) for warning in counts[0].warnings]
    draw_legend(pen, entries + warnings[:_MOST_WARNINGS], canvas.size, np.concatenate(taken))
    return canvas


def notice(text: str, size_wh: tuple[int, int]) -> Image.Image:
    """A dark picture that says why there is no other."""
    canvas = Image.new("RGB", size_wh, (45, 45, 50))
    entries: list[tuple[tuple[int, ...], str]] = [(_WARNING_COLOUR, _shortened(text))]
    draw_legend(ImageDraw.Draw(canvas, "RGBA"), entries, size_wh, np.empty((0, 2)))
    return canvas


def encoded(picture: Image.Image, form: str = "JPEG") -> bytes:
    content = io.BytesIO()
    picture.thumbnail((65_500, 65_500))  # the most that a JPEG holds
    picture.save(content, form, quality=90)
    return content.getvalue()


def side_by_side(pictures: list[Image.Image]) -> Image.Image:
    """Of pictures of one height."""
    return Image.fromarray(np.hstack([np.asarray(picture) for picture in pictures]))


def caption(count: Count) -> str:
    subject = _shortened(count.prompt or "count")
    bounds = "" if count.low is None else f" ({count.low:,} to {count.high:,})"
    return f"{subject}: {round(count.count):,}{bounds}"


def _shortened(text: str) -> str:
    """Also without accents: Pillow's own font has only ASCII."""
    letters = unicodedata.normalize("NFKD", " ".join(text.split()).replace("ß", "ss"))
    text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return text if len(text) <= _LONGEST_CAPTION else text[: _LONGEST_CAPTION - 3] + "..."


def heat_map(density: Floats, size_wh: tuple[int, int]) -> Image.Image:
    top = max(float(np.quantile(density, 0.999)), 0.3 * float(density.max()), _FAINTEST_PEAK)
    levels = (255 * (density / top).clip(0, 1) ** 0.7).astype(np.uint8)
    # Coloured after it is enlarged: one channel is resized much faster than four.
    heat = Image.fromarray(levels).resize(size_wh, Image.Resampling.BICUBIC)
    stops = np.linspace(0, 255, len(_HEAT))
    palette = np.stack([np.interp(range(256), stops, ramp) for ramp in _HEAT.T], 1)
    heat.putpalette(palette.astype(np.uint8).tobytes(), "RGBA")
    return heat.convert("RGBA")


def _draw_dots(
    pen: ImageDraw.ImageDraw, points_xy: Floats, size_wh: tuple[int, int], colour: tuple[int, ...]
) -> None:
    radius = max(2.5, np.sqrt(np.prod(size_wh)) / max(90, 12 * np.sqrt(len(points_xy))))
    for x, y in points_xy.tolist():
        pen.circle((x, y), radius, colour, "black", max(1, round(radius / 4)))


def _draw_zones(
    pen: ImageDraw.ImageDraw, counts: list[Count], zoom: Floats, size_wh: tuple[int, int]
) -> list[Floats]:
    """Each outline, with its counts at its top corner. Gives the places of those labels."""
    outlines = counts[0].outlines
    if not outlines:
        return []
    size = max(9, round(np.sqrt(np.prod(size_wh)) / max(48, 8 * np.sqrt(len(outlines)))))
    font, stroke, places = ImageFont.load_default(size), max(2, size // 7), []
    for colour, width in (("black", stroke + 2), ("white", stroke)):
        for ring in (ring for rings in outlines.values() for ring in rings):
            pen.line((ring * zoom).ravel().tolist(), colour, width)
    for number, (name, rings) in enumerate(outlines.items(), 1):
        label = _shortened(name) if _shortened(name).isascii() else f"zone {number}"
        text = f"{label}: " + " / ".join(f"{round(c.zones[name]):,}" for c in counts)
        corners, panel = rings[0] * zoom, np.array([pen.textlength(text, font) + size, 1.5 * size])
        corner = np.minimum(corners[corners.sum(1).argmin()] + 2 * stroke, size_wh - panel)
        pen.rounded_rectangle((*corner, *(corner + panel)), size / 3, _PANEL)
        pen.text(tuple(corner + panel / 2), text, "white", font, anchor="mm")
        places.append(np.tile(corner + panel / 2, (_LABEL_WEIGHT, 1)))
    return places


def draw_legend(
    pen: ImageDraw.ImageDraw,
    entries: list[tuple[tuple[int, ...], str]],
    size_wh: tuple[int, int],
    points_xy: Floats,
) -> None:
    """In the corner where it hides the fewest of `points_xy`."""
    longest = max(len(text) for _, text in entries)
    size = max(9, round(min(np.sqrt(np.prod(size_wh)) / 36, 1.6 * size_wh[0] / (longest + 6))))
    font, line, edge = ImageFont.load_default(size), 1.45 * size, size / 2
    width = max(pen.textlength(text, font) for _, text in entries) + 2.2 * size
    panel = np.array([width, line * len(entries) + edge])
    right, bottom = np.maximum(size_wh - panel - edge, edge)
    left, top = min(
        ((edge, bottom), (right, bottom), (edge, edge), (right, edge)),
        key=lambda corner: (np.abs(points_xy - corner - panel / 2) < panel / 2 + size).all(1).sum(),
    )
    pen.rounded_rectangle((left, top, left + width, top + panel[1]), size / 3, _PANEL)
    for row, (colour, text) in enumerate(entries):
        y = top + edge / 2 + line * (row + 0.5)
        pen.circle((left + 0.85 * size, y), size / 3, colour)
        pen.text((left + 1.6 * size, y), text, "white", font, anchor="lm")
