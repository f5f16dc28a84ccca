"""Pictures out: overlays made from a picture and its counts alone."""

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


def overlay(picture: Image.Image, counts: list[Count]) -> Image.Image:
    """A heat map for a crowd, dots for each prompt, and a legend."""
    canvas = picture.convert("RGB")
    for count in counts:
        if count.density is not None:
            heat = _heat_map(count.density).resize(canvas.size, Image.Resampling.BICUBIC)
            canvas.paste(heat, mask=heat)
    pen = ImageDraw.Draw(canvas, "RGBA")
    entries, dotted = [], 0
    for count in counts:
        colour = tuple(int(channel) for channel in _HEAT[2, :3])
        if count.density is None:
            colour = COLOURS[dotted % len(COLOURS)]
            _draw_dots(pen, count, colour)
            dotted += 1
        entries.append((colour, caption(count)))
    draw_legend(pen, entries, canvas.size, np.concatenate([count.points for count in counts]))
    return canvas


def side_by_side(pictures: list[Image.Image]) -> Image.Image:
    """Of pictures of one height."""
    return Image.fromarray(np.hstack([np.asarray(picture) for picture in pictures]))


def caption(count: Count) -> str:
    subject = count.prompt or "count"
    if len(subject) > _LONGEST_CAPTION:
        subject = subject[: _LONGEST_CAPTION - 3] + "..."
    bounds = "" if count.low is None else f" ({count.low:,} to {count.high:,})"
    return f"{subject}: {round(count.count):,}{bounds}"


def _heat_map(density: Floats) -> Image.Image:
    top = max(float(np.quantile(density, 0.999)), 0.3 * float(density.max()), _FAINTEST_PEAK)
    stops = np.linspace(0, 1, len(_HEAT))
    channels = [np.interp((density / top) ** 0.7, stops, ramp) for ramp in _HEAT.T]
    return Image.fromarray(np.stack(channels, -1).astype(np.uint8))


def _draw_dots(pen: ImageDraw.ImageDraw, count: Count, colour: tuple[int, ...]) -> None:
    side = np.sqrt(count.width * count.height)
    radius = max(2.5, side / max(90, 12 * np.sqrt(len(count.points))))
    for x, y in count.points.tolist():
        pen.circle((x, y), radius, colour, "black", max(1, round(radius / 4)))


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
    pen.rounded_rectangle((left, top, left + width, top + panel[1]), size / 3, (15, 15, 20, 205))
    for row, (colour, text) in enumerate(entries):
        y = top + edge / 2 + line * (row + 0.5)
        pen.circle((left + 0.85 * size, y), size / 3, colour)
        pen.text((left + 1.6 * size, y), text, "white", font, anchor="lm")
