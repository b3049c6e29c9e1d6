"""Records rendered frames to an mp4 or a gif."""

from pathlib import Path

import numpy as np

from parlkit.errors import UsageError, import_extra, require
from parlkit.notices import warn

MAX_GIF_FRAMES = 2_000  # a gif is put together in memory


class Video:
    def __init__(self, path: Path, fps: float) -> None:
        require(path.suffix.lower() in (".mp4", ".gif"), f"A video is an .mp4 or a .gif file, not {path.name}.")
        imageio = import_extra("imageio.v2", "video", "A video")
        self._gif, self._frames = path.suffix.lower() == ".gif", 0
        if not self._gif:
            import_extra("imageio_ffmpeg", "video", "An mp4")
        # Viewers slow down a gif whose frames last under 20 ms, and H.264 wants even sides.
        options = {"duration": max(20, 1000 / fps), "loop": 0} if self._gif else {"fps": fps, "macro_block_size": 2}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = imageio.get_writer(path.absolute(), **options)
        except OSError as error:
            raise UsageError(f"Can't write {path}: {error}. Choose another path.") from error

    def add(self, frame: np.ndarray) -> None:
        require(
            isinstance(frame, np.ndarray) and frame.ndim == 3,
            "The env gave no image for the video. It must support render_mode='rgb_array'.",
        )
        self._frames += 1
        if not self._gif:
            self._writer.append_data(np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)]))
        elif self._frames <= MAX_GIF_FRAMES:
            self._writer.append_data(frame)
        elif self._frames == MAX_GIF_FRAMES + 1:
            warn(f"The gif ends after {MAX_GIF_FRAMES:,} frames. An .mp4 has no such limit.")

    def close(self) -> None:
        self._writer.close()
