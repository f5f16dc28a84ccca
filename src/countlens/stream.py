"""Frames from a live camera: always the newest, and an error for as long as there is none."""

import threading
import time
from collections.abc import Generator
from datetime import UTC, datetime
from typing import NamedTuple

import av

from countlens.errors import PictureError
from countlens.frames import Frame, Inspector
from countlens.video import MOST_FRAME_PIXELS, Decoder

_OPTIONS = {
    "rtsp_transport": "tcp",  # over UDP a busy machine loses packets, and the picture smears
    "allowed_media_types": "video",
    "protocol_whitelist": "rtsp,rtsps,tcp,tls",
    "max_pixels": str(MOST_FRAME_PIXELS),
}
# In seconds.
_FIRST_FRAME_WAIT = 5.0
_SILENCE = 2.0  # after which the last frame no longer stands for the present
_RECONNECT_AFTER = 10.0
_RETRY_PAUSE = 1.0


class _Arrival(NamedTuple):
    frame: av.VideoFrame
    decoder: Decoder
    damaged: bool
    number: int
    clock: float


class _Receiver(threading.Thread):
    """Decodes all that arrives and keeps only the last, so that no backlog builds up."""

    def __init__(self, address: str) -> None:
        super().__init__(daemon=True)
        self._address = address
        self.stopped, self._news = threading.Event(), threading.Condition()
        self._newest: _Arrival | None = None
        self._arrivals, self._patient_until = 0, time.monotonic() + _FIRST_FRAME_WAIT
        self.fault: str | None = None

    def run(self) -> None:
        while not self.stopped.is_set():
            fault = "the stream has ended"
            try:
                self._receive()
            except av.FFmpegError as error:  # its text in full would quote the password
                silent = isinstance(error, av.ExitError | TimeoutError)
                fault = "the camera is silent" if silent else str(error.strerror)
            except PictureError as error:
                fault = str(error)
            with self._news:
                self.fault, self._newest = fault, None
                self._news.notify()
            self.stopped.wait(_RETRY_PAUSE)

    def _receive(self) -> None:
        with av.open(self._address, "r", "rtsp", _OPTIONS, timeout=_RECONNECT_AFTER) as container:
            decoder = Decoder(container)
            for frame in decoder:
                if self.stopped.is_set():
                    return
                if frame is not None:
                    with self._news:
                        now = time.monotonic()
                        self._newest = _Arrival(
                            frame, decoder, decoder.damaged, self._arrivals, now
                        )
                        self._arrivals += 1
                        self.fault, self._patient_until = None, now + _SILENCE
                        self._news.notify()

    def take(self) -> _Arrival | None:
        """A recent frame that was not taken before. One that is due is waited for."""
        with self._news:
            patience = self._patient_until - time.monotonic()
            self._news.wait_for(lambda: self._newest or self.fault, patience)
            arrival, self._newest = self._newest, None
        return arrival if arrival and time.monotonic() - arrival.clock < _SILENCE else None


def watch_stream(address: str, every: float) -> Generator[Frame]:
    """A frame or an error every `every` seconds, or as often as they are asked for. Never ends."""
    receiver, inspector = _Receiver(address), Inspector()
    receiver.start()
    began, due = time.monotonic(), 0.0
    try:
        while True:
            time.sleep(max(0.0, due - time.monotonic()))
            arrival, now = receiver.take(), time.monotonic()
            due = due + every if now < due + every / 2 else now + every
            clock = arrival.clock if arrival else now
            utc = datetime.fromtimestamp(time.time() - (now - clock), UTC)
            moment = round(clock - began, 3), utc.isoformat(timespec="milliseconds")
            if arrival:
                image = arrival.decoder.upright(arrival.frame)
                warnings = inspector.warnings(image, arrival.damaged)
                yield Frame(arrival.number, *moment, image, warnings)
            else:
                fault = receiver.fault or "the camera is silent"
                yield Frame(None, *moment, error=f"no picture ({fault}); trying again")
    finally:
        receiver.stopped.set()
        receiver.join(_RETRY_PAUSE)
