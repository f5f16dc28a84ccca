"""The annotated video, written a frame at a time."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from PIL import Image

from countlens import draw
from countlens.errors import OutputError

_TICK = Fraction(1, 1000)
# Frames are not held back, so memory stays flat; a key frame now and then ends a fragment.
_ENCODING = {"preset": "superfast", "tune": "zerolatency", "crf": "23", "g": "30"}


class Recording:
    """An MP4 of the counted frames, each at its own time."""

    def __init__(self, path: Path, every: float, live: bool) -> None:
        # In fragments, what was written can be played even if the process is killed.
        options = {"movflags": "frag_keyframe+empty_moov", "flush_packets": "1"} if live else {}
        self._path, self._every = path, every
        self._container = av.open(path, "w", "mp4", container_options=options)
        self._stream: av.VideoStream | None = None
        self._tick = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._stream:
            self._encode(None)
        self._container.close()

    def add(self, image: Image.Image, time: float) -> None:
        if self._stream is None:
            rate = Fraction(1000, max(1, round(self._every / _TICK)))
            self._stream = self._container.add_stream("libx264", rate, _ENCODING)
            codec = self._stream.codec_context
            codec.width, codec.height = (side + side % 2 for side in image.size)
            codec.pix_fmt, codec.time_base = "yuv420p", _TICK
        frame = av.VideoFrame.from_image(image)
        self._tick = max(self._tick + 1, round(time / _TICK))
        frame.pts, frame.time_base = self._tick, _TICK
        self._encode(frame)

    def add_notice(self, text: str, time: float) -> None:
        """Or a player would go on showing the last count."""
        if self._stream:
            codec = self._stream.codec_context
            self.add(draw.notice(text, (codec.width, codec.height)), time)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        assert self._stream
        try:
            self._container.mux(self._stream.encode(frame))
        except av.FFmpegError as error:
            raise OutputError(f"{self._path}: cannot be written ({error.strerror})") from None
