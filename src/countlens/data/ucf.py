"""UCF_CC_50 (`n.jpg`) and UCF-QNRF (`{Train,Test}/img_0001.jpg`), each beside its `_ann.mat`."""

from countlens.data.dataset import UNNAMED, Dataset, Sample, split_of
from countlens.data.folder import DataFolder
from countlens.data.matlab import read_heads

_PICTURES_PER_FOLD = 10


def read(folder: DataFolder) -> Dataset | None:
    files = {f: f.stem[:-4] for f in folder.annotations(".mat") if f.stem.lower().endswith("_ann")}
    if not files:
        return None
    numbered = all(stem.isdecimal() for stem in files.values())
    samples = []
    for file, stem in files.items():
        if image := folder.picture_for(stem, file):
            # The set has no official folds; ours are pictures 1 to 10, 11 to 20, and so on.
            tags = {"fold": str((int(stem) - 1) // _PICTURES_PER_FOLD + 1)} if numbered else {}
            samples.append(
                Sample(image, {UNNAMED: read_heads(file)}, split_of(file, folder.root), tags)
            )
    return Dataset("UCF_CC_50" if numbered else "UCF-QNRF", samples)
