"""NWPU-Crowd: `images/0001.jpg`, `mats/0001.mat`, and a list of pictures for each split."""

from countlens.data.dataset import UNNAMED, Dataset, Sample
from countlens.data.folder import DataFolder, read_text
from countlens.data.matlab import read_heads

KIND = "NWPU-Crowd"


def read(folder: DataFolder) -> Dataset | None:
    mats = {file.stem: file for file in folder.with_suffix(".mat") if file.stem.isdecimal()}
    lists = folder.split_lists()
    if not mats or not lists:
        return None
    samples = []
    for file, split in lists.items():
        for stem, *levels in filter(None, map(str.split, read_text(file).splitlines())):
            # Test pictures are listed without levels, and their labels are not published.
            if split != "test" and stem not in mats:
                folder.problems.append(f"{file}: {stem}.mat is missing")
            elif image := folder.picture_for(stem, file):
                objects = {UNNAMED: read_heads(mats[stem])} if stem in mats else {}
                tags = (
                    {"luminance": f"L{levels[0]}", "scene": f"S{levels[1]}"} if levels[1:] else {}
                )
                samples.append(Sample(image, objects, split, tags))
    return Dataset(KIND, samples)
