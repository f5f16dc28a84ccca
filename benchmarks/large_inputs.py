"""Large pictures, mosaics, videos and folders: accuracy, time and peak memory.

    python benchmarks/large_inputs.py PHOTO [--objects PHOTO PROMPT] [--only PART...] [--small]

PHOTO is a real crowd photo of about a megapixel; all inputs are made from it. `--objects` names a
photo that holds dozens of what a prompt describes. `--small` only shows that the script works.
Peak memory is read from the system, which Windows does not allow.
"""

import argparse
import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from timing import COUNT, run

import countlens
from countlens.media import load_picture


def repeated(photo: Image.Image, times: int, prompt: str | None = None) -> None:
    one = countlens.count(photo, prompt).count
    many = countlens.count(np.tile(photo, (times, times, 1)), prompt)
    print(
        f"{times} x {times} copies ({many.width} x {many.height}, {many.model}): {many.count:.0f} "
        f"against {times**2} x {one} = {times**2 * one:.0f}, {many.count / one / times**2 - 1:+.1%}"
    )


def repeat(photo, scratch, given) -> None:
    repeated(photo, 2 if given.small else 6)


def objects(photo, scratch, given) -> None:
    if not given.objects:
        print("objects: not run; give --objects PHOTO PROMPT")
        return
    photo, prompt = load_picture(given.objects[0]), given.objects[1]
    wanted = 100 if given.small else 2001
    repeated(photo, math.ceil(math.sqrt(wanted / countlens.count(photo, prompt).count)), prompt)


def mosaic(photo, scratch, given) -> None:
    import rasterio
    from affine import Affine

    pixels = np.asarray(photo.resize((2048, 1536), Image.Resampling.BICUBIC)).transpose(2, 0, 1)
    layout = {"count": 3, "dtype": "uint8", "tiled": True, "compress": "jpeg"}
    place = {"crs": "EPSG:32633", "transform": Affine(0.01, 0, 500_000, 0, -0.01, 5_000_000)}
    for side in (2500,) if given.small else (10_000, 20_000):
        path = scratch / f"{side}.tif"
        with rasterio.open(
            path, "w", "GTiff", side, side, photometric="ycbcr", **layout, **place
        ) as file:
            band = np.tile(pixels, -(-side // 2048))[..., :side]
            for top in range(0, side, 1536):
                bottom = min(side, top + 1536)
                file.write(band[:, : bottom - top], window=((top, bottom), (0, side)))
        _, seconds, megabytes = done = run(path, "--out", scratch / "out")
        (record,) = done.records
        print(
            f"GeoTIFF of {side} x {side}, with --out: {record['count']:.0f} people at scale "
            f"{record['scale']}, {seconds:.1f} s ({seconds / side**2 * 1e6:.3f} s a megapixel), "
            f"{megabytes:.0f} MB"
        )


def video(photo, scratch, given) -> None:
    import av

    pixels, rate = np.asarray(photo.resize((1280, 720))), 25
    for length in (2,) if given.small else (10, 100):
        path = scratch / f"{length}.mp4"
        with av.open(path, "w") as container:
            stream = container.add_stream("libx264", rate, {"preset": "superfast"})
            stream.codec_context.width, stream.codec_context.height = 1280, 720
            for number in range(length * rate):
                frame = av.VideoFrame.from_ndarray(np.roll(pixels, 2 * number, 1))
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        for options in ((), ("--out", scratch / "out")):
            _, seconds, megabytes = done = run(path, *options)
            print(
                f"720p video of {length} s{', with --out' * bool(options)}: "
                f"{length / seconds:.1f}x real time, {megabytes:.0f} MB"
            )
    with av.open(path) as container:
        frames = zip(range(10 * rate), container.decode(video=0), strict=False)
        counts = [countlens.count(f.to_image()).count for n, f in frames if n % rate == 0]
    same = sum(
        record["count"] == count for record, count in zip(done.records, counts, strict=False)
    )
    print(f"frames that count exactly as their pictures do: {same} of {len(counts)}")


def copies(photo: Image.Image, folder: Path, number: int) -> Path:
    folder.mkdir()
    for shift in range(number):
        Image.fromarray(np.roll(photo, 3 * shift, 1)).save(folder / f"{shift}.jpg", quality=90)
    return folder


def resume(photo, scratch, given) -> None:
    photos = copies(photo.resize((320, 240)), scratch / "in", 20 if given.small else 120)
    whole, chance, kills = run(photos, "--out", scratch / "whole"), random.Random(0), 0
    command = [*COUNT, photos, "--out", scratch / "broken"]
    for reached in sorted(chance.sample(range(len(whole.records)), 2 if given.small else 8)):
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
            for _ in range(reached):
                job.stdout.readline()
            time.sleep(chance.uniform(0, 0.05))
            kills += job.poll() is None
            job.kill()
    printed = run(photos, "--out", scratch / "broken").records
    first, second = (
        {path.name: path.read_bytes() for path in (scratch / out).rglob("*") if path.is_file()}
        for out in ("whole", "broken")
    )
    print(
        f"folder of {len(printed)}, killed {kills} times, then rerun: the same records: "
        f"{printed == whole.records}; the same files: {first == second}"
    )


def folder(photo, scratch, given) -> None:
    photo, number = photo.resize((1024, 768)), 10 if given.small else 200
    counter, passes = countlens.load("crowd"), []
    network = counter.backend.run
    counter.backend.run = lambda pixels: passes.append(pixels) or network(pixels)
    few = copies(photo, scratch / "few", number // 10)
    for path in few.iterdir():
        counter.count(path)
    began = time.perf_counter()
    for pixels in passes * 2:
        network(pixels)
    alone = 5 * (time.perf_counter() - began)
    many = copies(photo, scratch / "many", number)
    for name, options in (("", ()), (", with --out", ("--out", scratch / "out"))):
        short, long = run(few, *options), run(many, *options)
        print(
            f"folder of {number}{name}: {long.seconds:.1f} s, {long.seconds / alone:.2f}x the "
            f"network's {alone:.1f} s; {long.megabytes:.0f} MB ({short.megabytes:.0f} for a tenth)"
        )


def main() -> None:
    parts = {part.__name__: part for part in (repeat, objects, mosaic, video, resume, folder)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--objects", nargs=2, metavar=("PHOTO", "PROMPT"))
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--small", action="store_true")
    given = parser.parse_args()
    for name in given.only:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](load_picture(given.photo), Path(scratch), given)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
