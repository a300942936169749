"""`m2det detect`: check the sources, load the model, and send each result where the user asked."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from m2det.errors import InputError
from m2det.files import unused, writable
from m2det.inference.photos import Photo, detect_photos
from m2det.inference.streaming import Detects, Frame, every_frame, newest_frames
from m2det.media.drawing import draw
from m2det.media.images import UnreadableImage
from m2det.media.overlap import SPARE_THREADS, overlapped
from m2det.media.sources import HINT, RECONNECT_SECONDS, Source, find_sources
from m2det.media.window import NoWindow, Window
from m2det.workflows import detect_output as output

# The modules that import PyAV are loaded when a video turns up, so that one photo starts quickly.
if TYPE_CHECKING:
    from m2det.data.writing import LabelWriter
    from m2det.media.live import LiveFeed
    from m2det.media.video import Video

log = logging.getLogger(__name__)


def detect(
    given: Sequence[str | Path | int],
    load_detector: Callable[[], Detects],
    *,
    out: Path | None = None,
    show: bool | None = None,
    as_json: bool = False,
    save_labels: Literal["yolo", "coco"] | None = None,
    reconnect: float = RECONNECT_SECONDS,
) -> int:
    """Detect in each source in turn, and return the number of files that were unreadable or damaged.

    `load_detector` is called only once the sources and `out` are known to be usable. `show=None` opens a window for a
    camera alone.
    """
    if not given:
        raise InputError(f"no source; {HINT}, before the flags")
    if save_labels and not out:
        raise InputError("--save-labels needs a folder to write to; add --out DIR")
    sources = [source for one in given for source in find_sources(one, skip=out)]
    if out and writable(out).exists() and save_labels and any(out.glob("[!.]*")):
        raise InputError(f"{out}: is not empty; --save-labels writes a whole data set, so give --out a new folder")
    with ExitStack() as stack:
        window = _open_window(sources, show, has_other_use=bool(out or as_json))
        if window:
            stack.callback(window.close)
        feeds = {
            source: _open_feed(source, reconnect, stack, is_last=source is sources[-1])
            for source in sources
            if source.kind != "image" and not source.in_folder
        }
        job = _Job(load_detector(), window, None if save_labels else out, as_json)
        if save_labels and out:
            from m2det.data.writing import label_writer

            job.labels = stack.enter_context(label_writer(save_labels, out, job.detector.classes))
        for are_images, group in itertools.groupby(sources, lambda source: source.kind == "image"):
            if are_images:
                job.photos(list(group))
            else:
                for source in job.until_closed(group):
                    job.video(source, feeds.get(source))
        return job.failures


def _open_window(sources: list[Source], show: bool | None, *, has_other_use: bool) -> Window | None:
    if show is not None:
        return Window() if show else None
    try:
        return Window() if any(source.kind == "camera" for source in sources) else None
    except NoWindow:
        if not has_other_use:
            raise
    log.warning("no window can be opened here; going on without one until Ctrl-C")
    return None


def _open_feed(source: Source, reconnect: float, stack: ExitStack, *, is_last: bool) -> "Video | LiveFeed":
    from m2det.media.live import LiveFeed, open_feed

    feed = open_feed(source, reconnect)
    if isinstance(feed, LiveFeed):
        stack.callback(feed.close)
        if not is_last:
            raise InputError(f"{source.name}: is live and never ends; give it last, and run one command for each")
    return feed


@dataclass
class _Job:
    """One run's detector and the places that its results go."""

    detector: Detects
    window: Window | None
    pictures: Path | None
    as_json: bool
    labels: "LabelWriter | None" = None
    failures: int = 0

    def is_closed(self) -> bool:
        return self.window is not None and self.window.is_closed()

    def until_closed(self, sources: Iterable[Source]) -> Iterator[Source]:
        return itertools.takewhile(lambda _: not self.is_closed(), sources)

    def photos(self, sources: list[Source]) -> None:
        paths = (Path(source.location) for source in self.until_closed(sources))
        with (
            closing(detect_photos(self.detector, paths)) as results,
            closing(
                overlapped(
                    self._render,
                    zip(sources, results, strict=False),
                    depth=0 if self.window else self.detector.batch_size + SPARE_THREADS,
                    threads=SPARE_THREADS,
                )
            ) as rendered,
            tqdm(rendered, total=len(sources), unit="image", leave=False, delay=1, disable=None) as progress,
        ):
            for source, photo, drawn, encoded in progress:
                if self.is_closed():
                    break
                if isinstance(photo, UnreadableImage):
                    self._skip(photo)
                    continue
                self._report_photo(source, photo, encoded)
                if self.window and drawn is not None:
                    self.window.show_still(drawn, source.name)

    def _render(
        self, result: tuple[Source, Photo | UnreadableImage]
    ) -> tuple[Source, Photo | UnreadableImage, NDArray[np.uint8] | None, bytes]:
        """In a thread: draw for the window, and encode for the folder."""
        source, photo = result
        if isinstance(photo, UnreadableImage) or not (self.window or self.pictures):
            return source, photo, None, b""
        try:
            drawn = draw(photo.pixels(), photo.detections)
        except UnreadableImage as error:
            return source, error, None, b""
        encoded = output.encode(drawn, output.picture_name(source.output)) if self.pictures else b""
        return source, photo, drawn if self.window else None, encoded

    def _report_photo(self, source: Source, photo: Photo, encoded: bytes) -> None:
        line = f"{source.name}: {output.tally(photo.detections.names)}"
        if self.pictures:
            line += f" -> {output.write_new(self.pictures / output.picture_name(source.output), encoded)}"
        if self.labels:
            self.labels.add(source.output.name, photo.path, photo.size, photo.detections)
        output.say(output.json_line(source.name, photo.size, photo.detections) if self.as_json else line)

    def video(self, source: Source, feed: "Video | LiveFeed | None") -> None:
        from m2det.media.live import LiveFeed
        from m2det.media.video import Video

        try:
            feed = feed or Video(source)
        except InputError as error:
            self._skip(error)
            return
        if isinstance(feed, LiveFeed):
            with closing(newest_frames(self.detector, feed, self.is_closed)) as frames, suppress(KeyboardInterrupt):
                self._play(source, frames, None, is_live=True)  # Ctrl-C is the normal end of a live source
        else:
            with closing(every_frame(self.detector, feed, 1 if self.window else self.detector.batch_size)) as frames:
                self._play(source, frames, feed.frame_count, is_live=False)
            self.failures += feed.damaged

    def _play(self, source: Source, frames: Iterator[Frame], total: int | None, *, is_live: bool) -> None:
        from m2det.media.recording import Recorder

        path = self.pictures and unused(self.pictures / source.output.with_suffix(".mp4"))
        recorder = Recorder(path, endless=is_live) if path else None

        def save(frame: Frame) -> None:
            if recorder:
                recorder.write(draw(frame.image, frame.detections), frame.time, frame.duration, frame.pixel_aspect)
            if self.labels:
                name = f"{source.output.stem}-{frame.index:06d}.jpg"
                self.labels.add(name, frame.image, _size(frame), frame.detections)

        summary = output.Summary()
        try:
            with (
                closing(recorder) if recorder else nullcontext(),
                tqdm(frames, total=total, unit="frame", leave=False, disable=None) as progress,
            ):
                reported = self._report_frames(source, progress, summary, is_live=is_live)
                deque(overlapped(save, reported, depth=self.detector.batch_size + 1), maxlen=0)
        except OSError:
            summary.frames = 0  # they were not all saved
            raise
        finally:
            if summary.frames and not self.as_json:
                output.say(f"{source.name}: {summary}" + (f" -> {path}" if path else ""))

    def _report_frames(
        self, source: Source, frames: Iterable[Frame], summary: output.Summary, *, is_live: bool
    ) -> Iterator[Frame]:
        """Count, print and show each frame as it passes."""
        for frame in frames:
            summary.add(frame.detections.names)
            if self.as_json:
                output.say(output.json_line(source.name, _size(frame), frame.detections, frame.index, frame.time))
            if self.window:
                due = 0 if is_live else summary.began + frame.time  # a file plays no faster than it was filmed
                self.window.show_frame(draw(frame.image, frame.detections), source.name, not_before=due)
            yield frame
            if self.is_closed():
                break

    def _skip(self, error: InputError) -> None:
        self.failures += 1
        log.warning("skipped %s", error)


def _size(frame: Frame) -> tuple[int, int]:
    return frame.image.shape[1], frame.image.shape[0]
