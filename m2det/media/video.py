"""Every frame of a video file, upright and with its time."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from m2det.errors import InputError, explained
from m2det.media.overlap import SPARE_THREADS
from m2det.media.sources import Source

STALL_SECONDS = 10.0  # a connection that is silent for this long has dropped
ASSUMED_RATE = 25  # frames a second where a file states none, as in FFmpeg


@dataclass(frozen=True)
class Picture:
    """A decoded frame. Colour conversion is left until it is wanted, since a live source drops many."""

    raw: av.VideoFrame
    index: int
    time: float
    duration: float
    stored_aspect: Fraction

    def to_rgb(self, converter: VideoReformatter) -> NDArray[np.uint8]:
        """The upright pixels. A `converter` keeps its tables from frame to frame, and serves one thread."""
        rgb = converter.reformat(self.raw, format="rgb24", src_color_range=self.raw.color_range, threads=SPARE_THREADS)
        return np.ascontiguousarray(np.rot90(rgb.to_ndarray(), self._quarter_turns), np.uint8)

    @property
    def pixel_aspect(self) -> Fraction:
        """An upright pixel's width over its height."""
        return 1 / self.stored_aspect if self._quarter_turns % 2 else self.stored_aspect

    @property
    def _quarter_turns(self) -> int:
        return round(self.raw.rotation / 90)


class Video:
    """A video that ends: a file, here or at a URL. Making one checks it; it is open only while it is read."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.damaged = False
        with open_container(source) as container:
            self.frame_count = video_stream(container).frames or None

    def __iter__(self) -> Iterator[Picture]:
        """Yield what can be decoded. If that is not all, say so and set `damaged`."""
        with open_container(self.source) as container:
            stream = video_stream(container)
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = SPARE_THREADS
            end = 0.0
            for picture in _timed(self._decode(stream, container), stream):
                end = picture.time + picture.duration
                yield picture
            self.damaged |= end == 0 or end < _stated_seconds(stream, container) - 1
        if self.damaged:
            message = "%s: is damaged or cut short; the frames that could be read end at %.1f s"
            logging.getLogger(__name__).warning(message, self.source.name, end)

    def _decode(self, stream: av.VideoStream, container: InputContainer) -> Iterator[av.VideoFrame]:
        try:
            for packet in container.demux(stream):
                self.damaged |= packet.is_corrupt
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    self.damaged = True
        except av.FFmpegError:
            self.damaged = True


def open_container(source: Source) -> InputContainer:
    """Open a file or URL that holds video, or raise InputError."""
    is_url = source.kind == "url"
    remedy = "check the address, the password and the network" if is_url else "give a whole image or video file"
    try:
        if is_url:
            # By default FFmpeg studies a stream for up to 5 s, and takes RTSP by UDP, which loses parts of frames.
            options = {"analyzeduration": "500000"}
            if source.location.startswith("rtsp"):
                options["rtsp_flags"] = "prefer_tcp"
            container = av.open(source.location, "r", container_options=options, timeout=STALL_SECONDS)
        else:
            container = av.open(Path(source.location), "r")
    except av.FFmpegError as error:
        if isinstance(error, PermissionError) and not is_url:
            raise InputError(f"{source.name}: {explained(error)}") from None
        # The error's own text holds the whole URL.
        raise InputError(f"{source.name}: cannot be opened ({error.strerror}); {remedy}") from None
    # FFmpeg offers a text file as a video of a terminal.
    if container.format.name == "tty" or not any(stream.codec_context for stream in container.streams.video):
        container.close()
        raise InputError(f"{source.name}: holds no video that can be decoded; {remedy}")
    return container


def video_stream(container: InputContainer) -> av.VideoStream:
    """The main picture, not a thumbnail or a cover."""
    best = container.streams.best("video")
    return best if isinstance(best, av.VideoStream) else container.streams.video[0]


def frame_seconds(stream: av.VideoStream) -> float:
    return 1 / float(stream.guessed_rate or ASSUMED_RATE)


def stored_aspect(stream: av.VideoStream) -> Fraction:
    aspect = stream.sample_aspect_ratio
    return Fraction(aspect.numerator, aspect.denominator) if aspect else Fraction(1)


def _timed(frames: Iterator[av.VideoFrame], stream: av.VideoStream) -> Iterator[Picture]:
    """Give frames times that rise from 0. One whose stamp is missing or runs backwards follows the one before it."""
    usual, aspect, tick = frame_seconds(stream), stored_aspect(stream), float(stream.time_base)
    time, duration = 0.0, 0.0
    previous: int | None = None
    for index, frame in enumerate(frames):
        stamp = frame.best_effort_timestamp
        time += (
            (stamp - previous) * tick if stamp is not None and previous is not None and stamp > previous else duration
        )
        previous, duration = stamp, frame.duration * tick or usual
        yield Picture(frame, index, time, duration, aspect)


def _stated_seconds(stream: av.VideoStream, container: InputContainer) -> float:
    """How long the header says that the video is; 0 where it does not say."""
    if container.duration_estimation_method != "stream":
        return 0
    if stream.duration:
        return stream.duration * float(stream.time_base)
    if len(container.streams) > 1:  # the sound may go on for longer
        return 0
    return ((container.duration or 0) - (container.start_time or 0)) / av.time_base
