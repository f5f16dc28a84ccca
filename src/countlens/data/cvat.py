"""CVAT for images 1.1: one XML file with the shapes of all pictures."""

from xml.etree.ElementTree import Element

from countlens.data import shapes
from countlens.data.collector import Collector
from countlens.data.dataset import SPLIT_NAMES, Dataset
from countlens.data.folder import DataFolder, reading
from countlens.errors import DataError

_NO_OBJECTS = ("tag", "polyline")


def read(folder: DataFolder) -> Dataset | None:
    roots = folder.xml_with("annotations")
    if not roots:
        return None
    collector = Collector(folder, "CVAT", "shape")
    for file, root in roots.items():
        if root.find("track") is not None:
            raise DataError(f"{file}: holds video tracks; export as 'CVAT for images' instead")
        for image in root.iterfind("image"):
            size = (image.get("width"), image.get("height"))
            if not (sheet := collector.sheet(image.get("name", ""), file, stated_size=size)):
                continue
            sheet.split = SPLIT_NAMES.get(image.get("subset", "").lower(), sheet.split)
            for number, shape in enumerate(image, 1):
                if shape.tag in _NO_OBJECTS or shape.get("outside") == "1":
                    continue
                place = f"{file}, shape {number} of {sheet.image.name}"
                if not (label := shape.get("label")):
                    folder.problems.append(f"{place}: has no label, and is left out")
                    continue
                with reading(place, f"a CVAT {shape.tag}"):
                    attributes = {a.attrib["name"]: a.text for a in shape.iterfind("attribute")}
                    for box in _boxes(shape):
                        sheet.add(label, box, number, attributes)
    return collector.dataset()


def _boxes(shape: Element) -> list[shapes.Box]:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    degrees = float(shape.get("rotation", 0))
    match shape.tag:
        case "points":
            return [shapes.point(*xy) for xy in _corners(shape)]
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            return [shapes.rectangle(left, top, right, bottom, degrees)]
        case "ellipse":
            x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
            return [shapes.ellipse(x, y, radius_x, radius_y, degrees)]
        case "polygon":
            return [shapes.around(_corners(shape))]
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return [shapes.rectangle(left, top, left + width, top + height)]
        case "cuboid":
            names = [a + c + face for face in "12" for c in ("tl", "bl", "tr", "br") for a in "xy"]
            return [shapes.around(numbers(*names))]
        case "skeleton":
            seen = [_corners(p) for p in shape.iterfind("points") if p.get("outside") != "1"]
            return [shapes.around(seen)] if seen else []
    raise ValueError("this kind of shape is unknown")


def _corners(shape: Element) -> list[list[str]]:
    return [pair.split(",") for pair in shape.attrib["points"].split(";")]
