"""ShanghaiTech: `{train,test}_data/images/IMG_n.jpg` beside `ground_truth/GT_IMG_n.mat`."""

from countlens.data.dataset import UNNAMED, Dataset, Sample, split_of
from countlens.data.folder import DataFolder
from countlens.data.matlab import read_heads


def read(folder: DataFolder) -> Dataset | None:
    files = [f for f in folder.annotations(".mat") if f.name.upper().startswith("GT_")]
    if not files:
        return None
    samples = []
    for file in files:
        if image := folder.picture_for(file.stem[3:], file):
            part = next((p[:6] for p in file.parts[::-1] if p.lower().startswith("part_")), None)
            tags = {"part": part[-1].upper()} if part else {}
            samples.append(
                Sample(image, {UNNAMED: read_heads(file)}, split_of(file, folder.root), tags)
            )
    return Dataset("ShanghaiTech", samples)
