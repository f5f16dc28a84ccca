"""DotDotGoose's `.pnt` file. The program ignores a photo's EXIF rotation."""

from countlens.data import shapes
from countlens.data.collector import Collector
from countlens.data.dataset import Dataset
from countlens.data.folder import DataFolder, read_json, reading
from countlens.data.orientation import orientation_of


def read(folder: DataFolder) -> Dataset | None:
    files = folder.annotations(".pnt")
    if not files:
        return None
    collector = Collector(folder, "DotDotGoose", "point")
    for file in files:
        with reading(file, "DotDotGoose's points"):
            photos = read_json(file)["points"]
            # It lists every photo of its folder, whether or not anyone has looked at it.
            untouched = {name for name, classes in photos.items() if not classes}
        if len(untouched) > len(photos) / 2:
            folder.problems.append(
                f"{file}: {len(untouched)} of {len(photos)} photos have no points, so they are "
                "taken as not yet labelled; to mark one as empty, place a point and delete it"
            )
            photos = {name: photos[name] for name in photos if name not in untouched}
        for name, classes in photos.items():
            if not (sheet := collector.sheet(name, file)):
                continue
            sheet.orientation = orientation_of(sheet.image)
            with reading(f"{file}, {name}", "points by class"):
                dots = [(label, dot) for label, found in classes.items() for dot in found]
                for number, (label, dot) in enumerate(dots, 1):
                    sheet.add(label, shapes.point(dot["x"], dot["y"]), number)
    return collector.dataset()
