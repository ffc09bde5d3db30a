"""An entry point that runs over and over, between queues."""

from __future__ import annotations

import atexit
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar

from kiln import _runtime
from kiln._errors import CancelledError, EndOfStreamError, InputError, RunError

T = TypeVar("T")

LONGEST_WAIT = 0.1  # so that Ctrl-C is heard

open_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


def waiting(attempt: Callable[[float], T], timeout: float | None) -> T:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise InputError(f"expected a time-out of 0 seconds or more, or None, got {timeout!r}")
    deadline = None if timeout is None else time.monotonic() + timeout
    while deadline is None or deadline - time.monotonic() > LONGEST_WAIT:
        with suppress(TimeoutError):
            return attempt(LONGEST_WAIT)
    return attempt(max(deadline - time.monotonic(), 0))


class Stream:
    """What `Entry.stream` gives. Iterating pops until it ends; leaving its `with` cancels the rest.

    Any thread may push, pop, close and cancel. A `timeout` is in seconds, and raises TimeoutError.
    """

    __module__ = "kiln"

    def __init__(
        self, native: _runtime.Stream, outfeeds: set[str | None], source: Iterable[Any] | None
    ) -> None:
        self._native = native
        self._unfinished = outfeeds
        self._end: EndOfStreamError | RunError | None = None
        self._source_errors: list[BaseException] = []
        self._feeder = None
        open_streams.add(self)
        if source is not None:
            # The thread holds no reference to this object, so that dropping it ends both.
            arguments = native, source, self._source_errors
            self._feeder = threading.Thread(target=feed_from, args=arguments, daemon=True)
            self._feeder.start()

    def push(self, /, *args: object, timeout: float | None = None, **kwargs: object) -> None:
        """Copies one element: the entry point's inputs, by position or by name."""
        self._wait(lambda seconds: self._native.push(seconds, *args, **kwargs), timeout)

    def push_to(self, feed: str, value: object, *, timeout: float | None = None) -> None:
        """Copies one element of a streamed input."""
        self._wait(lambda seconds: self._native.push_to(seconds, feed, value), timeout)

    def pop(self, feed: str | None = None, *, timeout: float | None = None) -> Any:
        """What a call would give, or the next element of a streamed output. At the end, EndOfStreamError."""
        try:
            return self._wait(lambda seconds: self._native.pop(seconds, feed), timeout)
        except (EndOfStreamError, RunError) as end:
            self._unfinished.discard(feed)
            if not self._unfinished:
                self._end = type(end)(*end.args)
                self._native.destroy()  # which frees the context for other calls
            if self._source_errors and isinstance(end, EndOfStreamError):
                raise self._source_errors[0] from None
            raise

    def _wait(self, attempt: Callable[[float], T], timeout: float | None) -> T:
        try:
            return waiting(attempt, timeout)
        except CancelledError:
            if self._end:
                raise type(self._end)(*self._end.args) from None
            raise

    def elements(self, feed: str | None = None) -> Iterator[Any]:
        """Pops until the stream ends."""
        while True:
            try:
                element = self.pop(feed)
            except EndOfStreamError as end:
                if end in self._source_errors:
                    raise
                return
            yield element

    def close(self) -> None:
        """Says that no more will be pushed. What has been pushed still comes out."""
        with suppress(CancelledError):
            self._native.close()

    def cancel(self) -> None:
        """Drops what is under way. Every push and pop, now or later, raises CancelledError."""
        self._native.destroy()

    def __iter__(self) -> Iterator[Any]:
        return self.elements()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._leave()

    def __del__(self) -> None:
        self._leave()

    def _leave(self) -> None:
        self._native.destroy()


class FinishingStream(Stream):
    """Leaving it finishes what has been pushed, so that no batch that was taken is lost."""

    def _leave(self) -> None:
        with suppress(CancelledError, EndOfStreamError, RunError):
            self._native.close()
            while True:
                waiting(lambda seconds: self._native.pop(seconds, None), None)
        super()._leave()


def feed_from(native: _runtime.Stream, source: Iterable[Any], errors: list[BaseException]) -> None:
    """An error ends the stream, and comes out of it after the elements before."""
    try:
        for element in source:
            by_position = (
                () if isinstance(element, Mapping) else element if isinstance(element, tuple) else (element,)
            )
            try:
                native.push(-1, *by_position, **(element if isinstance(element, Mapping) else {}))
            except (CancelledError, EndOfStreamError):
                return
    except BaseException as error:
        errors.append(error)
    with suppress(CancelledError):
        native.close()


@atexit.register
def end_open_streams() -> None:
    """Python cannot end a thread that is in the loader."""
    streams = list(open_streams)
    for stream in streams:
        stream.cancel()
    for stream in streams:
        if stream._feeder:
            stream._feeder.join(2 * LONGEST_WAIT)
