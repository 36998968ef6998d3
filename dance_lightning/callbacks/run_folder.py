"""The run folder. Earlier results are never overwritten; only a run that did not finish may be started over."""

import itertools
import json
import time
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from lightning import Callback, Trainer

from dance_lightning.callbacks.report import render_report
from dance_lightning.callbacks.results import collect_results, predictions_csv
from dance_lightning.errors import InputError
from dance_lightning.files import write_atomically
from dance_lightning.marks import UNFINISHED

RUNS = Path("runs")
LOCK = ".lock"


class RunFolder(Callback):
    """Writes ``predictions.csv``, ``report.html`` and, last, ``results.json``.

    Args:
        path: The folder, which must be new or empty. Default: a fresh one under ``runs/``.
        save_state: Whether to write the adapted state too, as ``state.safetensors``.
    """

    def __init__(self, path: str | Path | None = None, save_state: bool = False) -> None:
        self.wanted = Path(path).expanduser() if path else None
        self.save_state = save_state
        self.config: str | None = None
        self._lock: FileLock | None = None
        if self.wanted:
            _check_free(self.wanted)

    def claim(self, name: str, config: str | None = None) -> Path:
        """Take the folder for this run alone, and write its ``config.yaml``. ``name`` goes into a fresh folder's."""
        self.path = self.wanted or _fresh_folder(name)
        _check_free(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock = FileLock(self.path / LOCK, timeout=0)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Choose another --output.") from None
        _check_free(self.path)  # the run that held the lock may have finished just now
        (self.path / UNFINISHED).touch()
        self.config = config
        if config:
            self._write("config.yaml", config)
        return self.path

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if trainer.is_global_zero and not (self._lock and self._lock.is_locked):
            self.claim(stage)

    def on_test_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._start = time.perf_counter()

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        self.results = collect_results(pl_module, time.perf_counter() - self._start)
        self._write("predictions.csv", predictions_csv(pl_module))
        if self.save_state:
            pl_module.save_state(self.path / "state.safetensors")
        self._write("report.html", render_report(pl_module, self.results, self.config))
        self._write("results.json", json.dumps(self.results, indent=1, allow_nan=False) + "\n")
        (self.path / UNFINISHED).unlink()
        self._release()
        (self.path / LOCK).unlink(missing_ok=True)

    def _release(self, *args: Any, **kwargs: Any) -> None:
        if self._lock:
            self._lock.release()

    on_predict_start = on_test_start
    on_predict_end = on_test_end
    on_exception = _release

    def _write(self, name: str, text: str) -> None:
        write_atomically(self.path / name, text.encode(errors="backslashreplace"))  # file names need not be Unicode


def _check_free(path: Path) -> None:
    if path.is_file():
        raise InputError(f"--output is the run's folder, but {path} is a file. Name a new folder.")
    finished = (path / "results.json").exists()
    if finished or (any(path.glob("[!.]*")) and not (path / UNFINISHED).exists()):
        raise InputError(
            f"{path} already holds {'results' if finished else 'files'}, which are never overwritten. "
            "Choose another --output, or leave it out to get a fresh folder."
        )


def _fresh_folder(name: str) -> Path:
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}"
    RUNS.mkdir(exist_ok=True)
    attempts = itertools.count(1)
    while True:
        path = RUNS / (stem if (attempt := next(attempts)) == 1 else f"{stem}_{attempt}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path
