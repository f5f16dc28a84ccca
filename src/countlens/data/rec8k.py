"""REC-8K: `anno/annotations.json` and `anno/splits.json`, with the pictures in `rec-8k/`."""

from collections import defaultdict

from countlens.config import Phrase
from countlens.data.dataset import SPLIT_NAMES, Dataset, Objects, Sample
from countlens.data.folder import DataFolder, read_json, reading


def read(folder: DataFolder) -> Dataset | None:
    lists = folder.named("splits.json")
    if not lists or not (file := lists[0].with_name("annotations.json")).is_file():
        return None
    annotations, phrases = read_json(file), {}
    objects: dict[tuple[str, str], dict[str, Objects]] = defaultdict(dict)
    with reading(lists[0], "REC-8K's lists of pictures and expressions"):
        pairs = [
            (SPLIT_NAMES[split], name, expression)
            for split, listed in read_json(lists[0]).items()
            for name, expression in listed
        ]
    for split, name, expression in pairs:
        with reading(f"{file}, '{expression}' in {name}", "a class, an attribute and points"):
            entry = annotations.get(name, {}).get(expression)
            if entry is None:
                folder.problems.append(f"{file}: no labels for '{expression}' in {name}")
                continue
            objects[split, name][expression] = Objects.from_points(entry["points"])
            phrases[expression] = Phrase(
                text=expression, class_name=entry["class"], attribute=entry["attribute"]
            )
    samples = [
        Sample(image, found, split)
        for (split, name), found in objects.items()
        if (image := folder.picture_for(name, file))
    ]
    return Dataset("REC-8K", samples, phrases=phrases)
