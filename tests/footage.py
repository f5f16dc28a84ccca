"""Videos, a camera, mosaics and zones for the tests."""

import re
import socket
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import rasterio
from affine import Affine

UTM = Affine(0.05, 0, 500_000, 0, -0.05, 5_000_000)


def zone(name, ring, **properties):
    geometry = {"type": "Polygon", "coordinates": [[*map(list, ring), list(ring[0])]]}
    return {"type": "Feature", "properties": {"name": name, **properties}, "geometry": geometry}


def box(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def collection(*features, **members):
    return {"type": "FeatureCollection", **members, "features": list(features)}


def write_mosaic(path, pixels, crs="EPSG:32633", transform=UTM, **options):
    height, width, count = pixels.shape
    layout = {"width": width, "height": height, "count": count, "dtype": pixels.dtype}
    with rasterio.open(
        path, "w", "GTiff", crs=crs, transform=transform, **layout, **options
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def write_video(path, frames, times=None, codec="png", rotation=0):
    """Lossless unless another codec is named. `times` are seconds; by default two frames each."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 2)
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = "rgb24" if codec == "png" else "yuv420p"
        context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts = round(1000 * (times[number] if times else number / 2))
            frame.time_base = context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


class Camera:
    """An RTSP server on this machine. Frame n is the picture shifted by n pixels."""

    def __init__(self, pixels):
        self._pixels, self._server = pixels, socket.create_server(("127.0.0.1", 0))
        self.port, self.sent, self.on = self._server.getsockname()[1], 0, True
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self.on = False
        self._server.close()

    def _serve(self):
        with suppress(OSError):
            while True:
                client, _ = self._server.accept()
                with client, suppress(OSError):
                    if self.on and self._handshake(client):
                        self._play(client)

    def _handshake(self, client):
        sdp = "v=0\r\ns=-\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:0\r\n"
        answers = {
            "DESCRIBE": f"Content-Length: {len(sdp)}\r\n\r\n{sdp}",
            "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
        }
        request = ""
        with client.makefile(newline="") as lines:
            for line in lines:
                request += line
                if line == "\r\n":
                    method, number = request.split()[0], re.search(r"CSeq: (\d+)", request)[1]
                    answer = f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\n" + answers.get(method, "\r\n")
                    client.sendall(answer.encode())
                    if method == "PLAY":
                        return True
                    request = ""
        return False

    def _play(self, client):
        encoder, sequence = av.CodecContext.create("libx264", "w"), 0
        encoder.height, encoder.width = self._pixels.shape[:2]
        encoder.pix_fmt, encoder.framerate, encoder.time_base = "yuv420p", 50, Fraction(1, 50)
        encoder.options = {"preset": "ultrafast", "tune": "zerolatency"}
        while self.on:
            if self.on != "silent":
                frame = av.VideoFrame.from_ndarray(np.roll(self._pixels, self.sent, 1))
                frame.pts = self.sent = self.sent + 1
                coded = b"".join(map(bytes, encoder.encode(frame)))
                units = re.split(b"\0?\0\0\1", coded)[1:]
                for unit in units:
                    kind, sequence = 96 | 128 * (unit is units[-1]), (sequence + 1) % 2**16
                    packet = struct.pack(">BBHII", 128, kind, sequence, 1800 * self.sent, 1) + unit
                    client.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            time.sleep(0.02)
