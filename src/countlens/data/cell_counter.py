"""The XML file of Fiji's Cell Counter. Its markers are in pixels, whatever the calibration."""

from xml.etree.ElementTree import Element

from countlens.data import shapes
from countlens.data.collector import Collector
from countlens.data.dataset import UNNAMED, Dataset
from countlens.data.folder import DataFolder, reading, text_of
from countlens.data.imagej import can_be_placed


def read(folder: DataFolder) -> Dataset | None:
    roots = folder.xml_with("CellCounter_Marker_File")
    if not roots:
        return None
    collector = Collector(folder, "ImageJ Cell Counter", "marker")
    used = {_name(kind) for root in roots.values() for kind in root.iterfind(".//*[Marker]")}
    # One type that nobody has renamed is plain points.
    plain = len(used) == 1 and min(used).lower().startswith("type ")
    for file, root in roots.items():
        name = root.findtext(".//Image_Filename", "").strip()
        sheet = collector.sheet(
            name if folder.has_picture(name) else folder.implied_name(file), file
        )
        slices = {element.text for element in root.iter("MarkerZ")}
        if not (sheet and can_be_placed(sheet, len(slices), collector)):
            continue
        markers = [(kind, m) for kind in root.iter("Marker_Type") for m in kind.iterfind("Marker")]
        for number, (kind, marker) in enumerate(markers, 1):
            with reading(f"{file}, marker {number}", "a position"):
                box = shapes.point(text_of(marker, "MarkerX"), text_of(marker, "MarkerY"))
                sheet.add(UNNAMED if plain else _name(kind), box, number)
    return collector.dataset()


def _name(kind: Element) -> str:
    return kind.findtext("Name", "").strip() or f"type {kind.findtext('Type', '').strip()}"
