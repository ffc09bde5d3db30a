"""A process that runs other people's code, which may crash or never return."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Self, TypeVar

from bench.errors import BenchmarkError

T = TypeVar("T")


class Worker:
    def __init__(self, name: str, limit_seconds: float | None = None) -> None:
        self._name, self._limit_seconds = name, limit_seconds
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._id = self._process.submit(os.getpid).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # One that needs a limit may also hang as it unloads a driver.
        self._send(signal.SIGKILL if self._limit_seconds else signal.SIGCONT)
        self._process.shutdown()

    def call(self, function: Callable[[], T]) -> T:
        self._send(signal.SIGCONT)
        try:
            return self._process.submit(function).result(self._limit_seconds)
        except TimeoutError as error:
            self._send(signal.SIGKILL)
            raise BenchmarkError(f"{self._name}: no result in {self._limit_seconds} s") from error
        except Exception as error:  # Each runtime has its own exceptions, and any of them may crash.
            raise BenchmarkError(f"{self._name}: {error}") from error

    def pause(self) -> None:
        """Stops all its threads until the next call."""
        self._send(signal.SIGSTOP)

    def _send(self, number: signal.Signals) -> None:
        # The number of a process that has crashed may be another's by now.
        if self._id in (child.pid for child in multiprocessing.active_children()):
            with suppress(ProcessLookupError):  # It may end at this very moment.
                os.kill(self._id, number)
