"""FSC-147: `images_384_VarV2/`, and one file each for points, splits and classes."""

from countlens.config import Phrase
from countlens.data.dataset import SPLIT_NAMES, Dataset, Objects, Sample
from countlens.data.folder import DataFolder, read_json, read_text, reading
from countlens.errors import DataError

_FILES = ("annotation_FSC147_384.json", "Train_Test_Val_FSC_147.json", "ImageClasses_FSC147.txt")


def read(folder: DataFolder) -> Dataset | None:
    found = {name: folder.named(name) for name in _FILES}
    if not any(found.values()):
        return None
    if missing := [name for name, files in found.items() if not files]:
        raise DataError(f"{folder.root}: FSC-147's {missing[0]} is missing")
    points_file, splits_file, classes_file = (files[0] for files in found.values())
    with reading(classes_file, "a picture and its class on each line"):
        lines = filter(str.strip, read_text(classes_file).splitlines())
        classes = dict(line.strip().split(maxsplit=1) for line in lines)
    with reading(splits_file, "a list of pictures for each split"):
        # The file also lists subsets, such as `val_coco`.
        lists = {SPLIT_NAMES[k]: v for k, v in read_json(splits_file).items() if k in SPLIT_NAMES}
    annotations, samples = read_json(points_file), []
    for split, names in lists.items():
        for name in names:
            if name not in annotations or name not in classes:
                folder.problems.append(f"{splits_file}: {name} has no points or no class")
            elif image := folder.picture_for(name, points_file):
                with reading(f"{points_file}, {name}", "points"):
                    objects = Objects.from_points(annotations[name]["points"])
                samples.append(Sample(image, {classes[name]: objects}, split))
    phrases = {name: Phrase(text=name, class_name=name, attribute="") for name in classes.values()}
    return Dataset("FSC-147", samples, phrases=phrases)
