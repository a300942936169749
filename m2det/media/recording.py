"""H.264 in MP4, written so that it plays however the program ends."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageOps

from m2det.media.overlap import SPARE_THREADS

TICK = Fraction(1, 120_000)  # seconds; a whole number of them make a frame at 23.976, 25, 29.97 and 60 a second
# The cheapest preset, as the network needs the cores. With zerolatency, a frame comes out as soon as it goes in.
ENCODER = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23", "g": "60"}


class Recorder:
    """Writes frames at their own times. The first frame makes the file and sets its size; others are fitted into it.

    The file is a row of half-second fragments, each playable as soon as it is written. Unless it is `endless`, closing
    turns it into an ordinary MP4, for which an index of every frame is kept in memory.
    """

    def __init__(self, path: Path, *, endless: bool = False) -> None:
        self.path = path
        self._flags = "empty_moov+default_base_moof" + ("" if endless else "+hybrid_fragmented")
        self._output: tuple[av.container.OutputContainer, av.VideoStream] | None = None
        self._converter = VideoReformatter()
        self._last_tick = -1

    def write(self, image: NDArray[np.uint8], time: float, duration: float, pixel_aspect: Fraction | int = 1) -> None:
        """Add an RGB frame that appears at `time` seconds. `duration` matters only for the last one."""
        self._output = self._output or self._open(image.shape[1], image.shape[0], duration, pixel_aspect)
        container, stream = self._output
        encoder = stream.codec_context
        if image.shape[:2] != (encoder.height, encoder.width):
            size = encoder.width, encoder.height
            image = np.array(ImageOps.pad(Image.fromarray(image), size, Image.Resampling.BILINEAR))
        frame = self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(image, "rgb24"),
            format=encoder.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=SPARE_THREADS,
        )
        frame.pts = self._last_tick = max(round(time / TICK), self._last_tick + 1)
        frame.time_base = TICK
        for packet in stream.encode(frame):
            packet.duration = max(1, round(duration / TICK))
            container.mux(packet)

    def close(self) -> None:
        if self._output:
            (container, stream), self._output = self._output, None
            try:
                with container:
                    container.mux(stream.encode(None))
            finally:
                if not self.path.stat().st_size:  # the disk was full from the start
                    self.path.unlink()

    def _open(
        self, width: int, height: int, duration: float, pixel_aspect: Fraction | int
    ) -> tuple[av.container.OutputContainer, av.VideoStream]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(exist_ok=False)
        options = {"movflags": self._flags, "frag_duration": "500000", "flush_packets": "1"}
        container = av.open(self.path, "w", format="mp4", container_options=options)
        stream = container.add_stream("libx264", rate=min(120, max(1, round(1 / duration))), options=ENCODER)
        encoder = stream.codec_context
        encoder.width, encoder.height = width, height
        # H.264 cannot hold an odd side with its colour at half resolution.
        encoder.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        encoder.sample_aspect_ratio = Fraction(pixel_aspect)
        encoder.time_base = stream.time_base = TICK
        encoder.thread_count = SPARE_THREADS
        encoder.colorspace, encoder.color_range = Colorspace.ITU709, ColorRange.MPEG
        encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        return container, stream
