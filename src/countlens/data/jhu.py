"""JHU-Crowd++: `{train,val,test}/images/id.jpg`, `gt/id.txt` and `image_labels.txt`."""

from pathlib import Path

from countlens.data.dataset import UNNAMED, Dataset, Objects, Sample, split_of
from countlens.data.folder import DataFolder, read_numbers, read_text, reading

_WEATHER = ("clear", "fog", "rain", "snow")


def read(folder: DataFolder) -> Dataset | None:
    files = [file for file in folder.annotations(".txt") if file.parent.name.lower() == "gt"]
    if not files:
        return None
    weather = {
        (file.parent, stem): kind
        for file in folder.named("image_labels.txt")
        for stem, kind in _weather(file).items()
    }
    samples = []
    for file in files:
        if image := folder.picture_for(file.stem, file):
            heads = Objects.from_points(
                read_numbers(file, "x y width height occlusion blur")[:, :2]
            )
            tags = {
                "density": "low" if len(heads) <= 50 else "medium" if len(heads) <= 500 else "high"
            }
            if kind := weather.get((file.parent.parent, file.stem)):
                tags["weather"] = kind
            samples.append(Sample(image, {UNNAMED: heads}, split_of(file, folder.root), tags))
    return Dataset("JHU-Crowd++", samples)


def _weather(file: Path) -> dict[str, str]:
    rows = [line.split(",") for line in read_text(file).splitlines() if line.strip()]
    with reading(file, "rows of name, count, scene, weather and distractor"):
        return {row[0].strip(): _WEATHER[int(row[-2])] for row in rows}
