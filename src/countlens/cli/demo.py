from pathlib import Path
from typing import Annotated

from typer import Option


def demo(
    out: Annotated[Path, Option(help="The folder for the two pictures.")] = Path("countlens-demo"),
    seed: Annotated[int, Option(min=0, help="Another seed draws another scene.")] = 0,
) -> None:
    """Draw a crowd of known size and count it, offline."""
    from countlens.counter.loading import load
    from countlens.output import save_picture
    from countlens.scenes import draw_crowd

    scene = draw_crowd(seed=seed)
    result = load("crowd").count(scene.picture)
    picture, overlay = out / "drawn-crowd.png", out / "drawn-crowd-counted.jpg"
    save_picture(scene.picture, picture)
    save_picture(result.plot(), overlay)
    print("This scene is drawn, not a photo, and the model has seen others like it in training.")
    print(f"people drawn:   {len(scene.points_xy)}")
    print(f"people counted: {round(result.count)} (90% range {result.low} to {result.high})")
    print(f"scene:          {picture}")
    print(f"overlay:        {overlay}")
    print("Now try a photo of your own: countlens count photo.jpg --out counted")
