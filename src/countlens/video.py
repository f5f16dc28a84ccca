"""Frames from a video file, as a player would show them."""

from collections.abc import Generator, Iterator
from pathlib import Path

import av
from av.container import InputContainer
from PIL import Image

from countlens.errors import PictureError
from countlens.frames import Frame, Inspector

MOST_FRAME_PIXELS = 64_000_000
_FILE_OPTIONS = {
    # Only containers that hold their own frames: a playlist would name other files, or addresses.
    "format_whitelist": "mov,matroska,avi,asf,flv,mpeg,mpegts,ogg,mxf,dhav,h264,hevc",
    "protocol_whitelist": "file",
    "max_pixels": str(MOST_FRAME_PIXELS),
}
# In seconds.
_CLOCK_STEP = 1e-3  # containers round their times to this
_CLOCK_RESET = 1.0  # a longer step back is a new recording, joined to the last
_MISSING_END = 2.0


class Decoder:
    """The frames of a container's video, with None wherever one cannot be decoded."""

    def __init__(self, container: InputContainer) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream):
            raise PictureError("it holds no video")
        self._container, self._stream = container, stream
        self.rate = float(stream.guessed_rate or 25)
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self.damaged = False  # damage is handed on from frame to frame, up to the next key frame
        self.end = 0.0  # of all that was read, sound included

    def __iter__(self) -> Iterator[av.VideoFrame | None]:
        for packet in self._container.demux():
            if packet.pts is not None and packet.time_base:
                end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self.end = max(self.end, end)
            if packet.stream_index != self._stream.index:
                continue
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                frames = None
            for frame in frames or ():
                self.damaged = frame.is_corrupt or (self.damaged and not frame.key_frame)
                yield frame
            if frames is None or packet.is_corrupt:
                self.damaged = True
                yield None

    def upright(self, frame: av.VideoFrame) -> Image.Image:
        image = Image.fromarray(frame.to_ndarray(format="rgb24"))
        if self._pixel_aspect != 1 and 0.25 <= self._pixel_aspect <= 4:
            image = image.resize((max(1, round(image.width * self._pixel_aspect)), image.height))
        return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def read_video(path: Path, every: float) -> Generator[Frame]:
    """The first frame at or after each multiple of `every` seconds. Faults become error frames."""
    time = None
    try:
        with av.open(path, options=_FILE_OPTIONS) as container:
            decoder = Decoder(container)
            for frame in _sampled(decoder, every):
                time = frame.time
                yield frame
            length = (container.duration or 0) / av.time_base
            if time is None:
                yield Frame(error="it holds no frames; copy or save it again")
            elif decoder.end < length - _MISSING_END:
                fault = f"cut short: it ends at {decoder.end:.0f} of {length:.0f} seconds"
                yield Frame(time=max(time, round(decoder.end, 3)), error=fault)
    except FileNotFoundError:
        yield Frame(error="no such file; check the path")
    except PictureError as error:
        yield Frame(error=str(error))
    except av.FFmpegError as error:
        fault = "not a video, or it is damaged" if time is None else "damaged from here on"
        yield Frame(time=time, error=f"{fault} ({error.strerror}); copy or save it again")


def _sampled(decoder: Decoder, every: float) -> Iterator[Frame]:
    inspector, number, time, origin = Inspector(), 0, 0.0, None
    counted = reported = -1.0  # the last intervals that gave a frame, and an error
    for frame in decoder:
        if frame is not None:
            stamp = frame.best_effort_timestamp
            clock = number / decoder.rate if stamp is None else stamp * float(frame.time_base)
            if origin is None:
                origin = clock
            elif clock - origin < time - _CLOCK_RESET:
                origin = clock - time - 1 / decoder.rate
            time, number = max(time, clock - origin), number + 1
        interval = (time + _CLOCK_STEP) // every
        if frame is None and interval > reported:
            reported = interval
            yield Frame(time=round(time, 3), error=f"a frame after {time:.1f} s cannot be decoded")
        elif frame is not None and interval > counted:
            counted, image = interval, decoder.upright(frame)
            warnings = inspector.warnings(image, decoder.damaged)
            yield Frame(number - 1, round(time, 3), image=image, warnings=warnings)
