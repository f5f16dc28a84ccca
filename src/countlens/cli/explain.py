from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from countlens.cli import console, options


def explain(
    image: Annotated[Path, Argument(help="A picture.")],
    prompt: Annotated[str, Option("--prompt", "-p", help="What to count.")],
    model: options.Model = None,
    compare: options.Compare = None,
    threshold: options.Threshold = None,
    protocol: options.Protocol = None,
    device: options.Device = "auto",
    out: Annotated[
        Path | None, Option(help="The picture to write. By default NAME-explained.jpg, here.")
    ] = None,
) -> None:
    """Draw where W2-Net's what-to-count and where-to-see queries looked."""
    from countlens import draw, explanation
    from countlens.counter.loading import choose_model, load
    from countlens.errors import UsageError
    from countlens.media import load_picture
    from countlens.output import save_picture

    out = out or Path(f"{image.stem}-explained.jpg")
    if out.resolve() == image.resolve():
        raise UsageError(f"{out}: is the picture itself; give another --out")
    picture, panels = load_picture(image), []
    for name in filter(None, (model or choose_model(prompt), compare)):
        counter = load(name, device)
        found = explanation.explain(
            counter, picture, prompt, threshold=threshold, protocol=protocol
        )
        panels.append(explanation.draw_explanation(picture, found))
        print(console.plain(f"{name}, {draw.caption(found.count)}"))
    save_picture(draw.side_by_side(panels), out)
    console.say(f"The drawing is {out}")
