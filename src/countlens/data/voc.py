"""Pascal VOC: one XML file of boxes for each picture, and optional lists in `ImageSets`."""

from countlens.data import shapes
from countlens.data.collector import Collector
from countlens.data.dataset import Dataset
from countlens.data.folder import DataFolder, reading, text_of

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read(folder: DataFolder) -> Dataset | None:
    roots = folder.xml_with("annotation")
    if not roots:
        return None
    collector, listed = Collector(folder, "Pascal VOC", "object"), folder.image_sets()
    names = (name.text or "" for root in roots.values() for name in root.iterfind("object/name"))
    collector.declare(sorted(map(str.strip, names)))
    for file, root in roots.items():
        name = folder.paired_name(file, root.findtext("filename"))
        size = [root.findtext(f"size/{side}", "").strip() for side in ("width", "height")]
        if not (sheet := collector.sheet(name, file, stated_size=size)):
            continue
        sheet.split = listed.get(file.stem) or sheet.split
        for number, element in enumerate(root.iterfind("object"), 1):
            with reading(f"{file}, object {number}", "a name and a box"):
                box = shapes.rectangle(*(text_of(element, f"bndbox/{edge}") for edge in _EDGES))
                attributes = {
                    text_of(pair, "name"): pair.findtext("value")
                    for pair in element.iterfind("attributes/attribute")
                }
                sheet.add(text_of(element, "name"), box, number, attributes)
    return collector.dataset()
