"""ShanghaiTech: `{train,test}_data/images/IMG_n.jpg` beside `ground_truth/GT_IMG_n.mat`."""

from pathlib import Path
from typing import Any

from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from countlens.data.dataset import UNNAMED, Dataset, Objects, Sample, split_of
from countlens.data.folder import DataFolder, reading


def read(folder: DataFolder) -> Dataset | None:
    files = [f for f in folder.annotations(".mat") if f.name.upper().startswith("GT_")]
    if not files:
        return None
    samples = []
    for file in files:
        if image := folder.picture_for(file.stem[3:], file):
            with reading(file, "ShanghaiTech points"):
                heads = Objects.from_points(read_mat(file)["image_info"][0, 0][0, 0][0] - 1.0)
            part = next((p[:6] for p in file.parts[::-1] if p.lower().startswith("part_")), None)
            tags = {"part": part[-1].upper()} if part else {}
            samples.append(Sample(image, {UNNAMED: heads}, split_of(file, folder.root), tags))
    return Dataset("ShanghaiTech", samples)


def read_mat(path: Path) -> dict[str, Any]:
    try:
        return loadmat(path)
    except (MatReadError, NotImplementedError) as error:
        raise ValueError(str(error)) from None
