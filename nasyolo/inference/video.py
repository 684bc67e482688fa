"""Reads and writes video. It uses PyAV, because OpenCV reports a damaged frame as the end of the file."""

from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

DEFAULT_FPS = Fraction(30)
# A stream is damaged if it is this many frames shorter than its header says.
MAX_MISSING_FRAMES = 1.5
BITS_PER_PIXEL = 0.3


class VideoReader:
    def __init__(self, file: Path) -> None:
        self.file, self.fps = file, DEFAULT_FPS
        self.damage: str | None = None  # an error message, known once the frames have been read
        self._number = -1  # of the latest frame

    def frames(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the number and the upright RGB pixels of each frame that can be decoded."""
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with (
                av.logging.Capture(local=False) as logged,
                self.file.open("rb") as content,
                # The file may be a playlist, which must not make FFmpeg open other files.
                av.open(content, "r", container_options={"protocol_whitelist": "none"}) as video,
            ):
                for stream in video.streams.video[:1]:
                    for frame in self._decode(stream, self._packets(video, stream, logged)):
                        pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                        yield self._number, np.ascontiguousarray(pixels)
        except av.FFmpegError, OSError:
            self._note_damage()
        if self._number < 0:
            self.damage = f"{self.file}: this video cannot be read."

    def _decode(self, stream: av.VideoStream, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        rate, start = stream.average_rate or stream.guessed_rate or DEFAULT_FPS, None
        self.fps = Fraction(rate.numerator, rate.denominator)
        for packet in packets:
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                frames = []
                self._note_damage()
            for frame in frames:
                if frame.is_corrupt:
                    self._note_damage()
                self._number += 1
                start = frame.time if start is None else start
                if self.damage and frame.time is not None and start is not None:  # lost frames keep their numbers
                    self._number = max(self._number, round((frame.time - start) * self.fps))
                yield frame

    def _packets(
        self, video: av.container.InputContainer, stream: av.VideoStream, logged: list[tuple[int, str, str]]
    ) -> Iterator[av.Packet]:
        """Yield the packets and watch for damage, which some containers skip with only a log line or in silence."""
        end, name = 0, video.format.name
        for packet in video.demux(stream):
            if packet.is_corrupt or any(source == name for _, source, _ in logged):
                self._note_damage()
            logged.clear()
            end = max(end, max(packet.pts or 0, packet.dts or 0) + (packet.duration or 1))
            yield packet
        # The duration is exact only if the container counts its frames. For a cut AVI file, FFmpeg shortens it.
        stated = stream.frames if name == "avi" else stream.frames and stream.duration
        if ((stated or 0) - end) * float(stream.time_base or 0) * self.fps > MAX_MISSING_FRAMES:
            self._note_damage()

    def _note_damage(self) -> None:
        self.damage = self.damage or f"{self.file}: this video is damaged, first at frame {self._number + 1}."


def write_video(file: Path, frames: Iterator[np.ndarray], source: VideoReader) -> None:
    """Write an MP4 file at the source's frame rate. If this is interrupted, the frames so far still play."""
    if (first := next(frames, None)) is None:
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("xb") as content, closing(av.open(content, "w", "mp4")) as video:
        stream = video.add_stream("mpeg4", source.fps.limit_denominator(1001))
        stream.cctx.height, stream.cctx.width = height, width = first.shape[:2]
        stream.cctx.bit_rate = round(BITS_PER_PIXEL * height * width * min(source.fps, DEFAULT_FPS))
        try:
            for pixels in chain([first], frames):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        finally:
            video.mux(stream.encode())
