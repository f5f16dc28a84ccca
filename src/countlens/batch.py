"""Many inputs through one job: pictures, mosaics, videos or a stream, saved and resumed."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from time import time_ns
from typing import Unpack

from countlens import checkpoint
from countlens.counter.base import Options, Prompt, as_list, prompt_text
from countlens.errors import CountlensError, UsageError, require_extra
from countlens.files import digest, replacing, writing
from countlens.frames import Frame
from countlens.inputs import find_inputs, find_stream, identity, is_mosaic, is_video
from countlens.job import Done, Job, Task, failure
from countlens.media import source_name
from countlens.output import ENDINGS, Entry, OutputFolder
from countlens.result import Record
from countlens.workers import in_order, local_workers

Input = str | os.PathLike[str]
_Step = tuple[Done, bool]  # and whether the output folder has it already


def count_all(
    inputs: Input | Iterable[Input],
    prompts: Prompt | Sequence[Prompt] = None,
    *,
    model: Input | None = None,
    device: str = "auto",
    exclude: str | Sequence[str] | None = None,
    every: float = 1.0,
    out: Input | None = None,
    save_video: bool = False,
    ray: str | None = None,
    **options: Unpack[Options],
) -> Generator[Record]:
    """What `countlens count` does: a record for each input, frame and prompt, as it is done.

    A wrong call raises; an input that fails gives a record with an "error".
    """
    batch = Batch(inputs, every, out, save_video, ray)
    name = None if model is None else checkpoint.model_name(model)
    asked = [prompts] if isinstance(prompts, Prompt) else prompts or [None]
    job = Job(asked, name, device, as_list(exclude), **options)
    for error in job.refused.values():
        raise error
    return batch.run(job)


class Batch:
    def __init__(
        self,
        inputs: Input | Iterable[Input],
        every: float,
        out: Input | None,
        save_video: bool,
        ray: str | None,
    ) -> None:
        given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        if not all(isinstance(item, str | os.PathLike) for item in given):
            raise UsageError("count_all takes paths and addresses; give a picture itself to count")
        self.stream = find_stream(given)
        self.files = [] if self.stream else find_inputs(given)
        if not 0.001 <= every < math.inf:
            raise UsageError(f"--every takes seconds, from 0.001 up, not {every}")
        if save_video and out is None:
            raise UsageError("--save-video needs --out, the folder to save it in")
        if self.stream and ray is not None:
            raise UsageError("a stream is counted on this machine; leave out --ray")
        if ray is not None:
            require_extra("ray", "ray")
        self._every, self._out, self._save_video, self._ray = every, out, save_video, ray
        if self.stream:
            self._require_video()
        self.finished = 0  # of the files

    def _require_video(self) -> None:
        require_extra("video", "av", *["matplotlib"] * (self._out is not None))

    def run(self, job: Job) -> Generator[Record]:
        with ExitStack() as stack:
            if self._ray is None:
                self._workers = stack.enter_context(local_workers(job))
            else:
                from countlens.cluster import ray_workers

                self._workers = stack.enter_context(ray_workers(job, self._ray))
            self._job, self._folder = job, None
            if self._out is not None:
                folder = OutputFolder(Path(self._out), list(map(prompt_text, job.accepted)))
                self._folder = stack.enter_context(folder)
            if self.stream:
                yield from self._live(self.stream)
            for videos, paths in groupby(self.files, is_video):
                if not videos:
                    started = map(self._start_picture, paths)
                    yield from chain.from_iterable(in_order(started, self._workers.room))
                    continue
                for path in paths:
                    yield from self._video(path)
                    self.finished += 1

    def _entry(self, path: Path) -> Entry:
        if not self._folder:
            return Entry(str(path), "", "")
        try:
            state = path.stat().st_size, path.stat().st_mtime_ns
        except OSError:
            state = None
        job, every = digest(identity(path)), is_video(path) and float(self._every)
        return Entry(
            str(path), job, digest(job, state, every, self._job.model, self._job.fingerprint)
        )

    def _start_picture(self, path: Path) -> Callable[[], list[Record]]:
        entry, folder, task = (
            self._entry(path),
            self._folder,
            Task(str(path), path, bool(self._folder)),
        )
        saved = folder.saved(entry) if folder else []
        # A mosaic takes minutes, and only this thread can be interrupted.
        here = saved or is_mosaic(path)
        result = partial(self._job.do, task) if here else self._workers.start(task)

        def finish() -> list[Record]:
            done = Done(self._job.with_refusals(task, saved)) if saved else result()
            if folder and not saved:
                folder.add(entry, done.records, folder.add_files(entry, done.files))
            self.finished += 1
            return done.records

        return finish

    def _video(self, path: Path) -> Iterator[Record]:
        entry, folder = self._entry(path), self._folder
        if folder and (moments := folder.finished_moments(entry)):
            for moment in moments:
                saved = folder.saved(entry, moment, with_files=False)
                yield from self._job.with_refusals(Task(entry.source, Frame(*moment)), saved)
            return
        with ExitStack() as stack:
            try:
                self._require_video()
                from countlens.video import read_video

                frames = stack.enter_context(closing(read_video(path, self._every)))
                first = next(frames)
                if first.image:  # once, and not for every frame
                    self._job.check_zones(first.image, entry.source)
            except CountlensError as error:
                first = Frame(error=str(error))
            if first.time is None:
                records = failure(Task(entry.source, path), str(first.error)).records
                if folder:
                    folder.add(entry, records, {})
                yield from records
                return
            started = map(partial(self._start_frame, entry), chain([first], frames))
            yield from self._film(entry, in_order(started, self._workers.room), live=False)

    def _start_frame(self, entry: Entry, frame: Frame) -> Callable[[], _Step]:
        task, image = Task(entry.source, frame, bool(self._folder)), frame.image
        moment = frame.number, frame.time
        if self._folder and image and (saved := self._folder.saved(entry, moment, False)):
            records = self._job.with_refusals(task, saved)
            return lambda: (Done(records, overlay=self._job.redraw(image, saved)), True)
        result = self._workers.start(task)
        return lambda: (result(), False)

    def _live(self, address: str) -> Iterator[Record]:
        from countlens.stream import watch_stream

        name = str(source_name(address))
        session = digest(name, time_ns())  # what a camera saw earlier is never replaced
        with closing(watch_stream(address, self._every)) as frames:
            # One at a time: a frame that waited its turn would no longer be the newest.
            steps = ((self._job.do(Task(name, f, self._save_video)), False) for f in frames)
            yield from self._film(Entry(name, session, session), steps, live=True)

    def _film(self, entry: Entry, steps: Iterator[_Step], live: bool) -> Iterator[Record]:
        """The records of a video's or stream's frames, saved with the plot and annotated video."""
        folder = self._folder
        if not folder:
            yield from (record for done, _ in steps for record in done.records)
            return
        from countlens.recording import Recording
        from countlens.timeline import Timeline

        names, timeline, recording = {"plot": entry.file_name(ENDINGS["plot"])}, Timeline(), None
        with ExitStack() as stack:
            if self._save_video or not live:
                names["overlay"] = entry.file_name(".mp4")
                path = folder.path / names["overlay"]
                if not live:  # the file's presence says that the whole video was counted
                    with writing(path):
                        path.unlink(missing_ok=True)
                    path = stack.enter_context(replacing(path))
                    path.touch()
                recording = stack.enter_context(Recording(path, self._every, live))
            stack.callback(timeline.save, folder.path / names["plot"])
            for done, saved in steps:
                if not saved:
                    folder.add(entry, done.records, names)
                first = done.records[0]
                if recording and done.overlay:
                    recording.add(done.overlay, first["time"])
                elif recording and live:
                    recording.add_notice(
                        first["error"].removeprefix(f"{entry.source}: "), first["time"]
                    )
                for record in done.records:
                    timeline.add(record)
                yield from done.records
