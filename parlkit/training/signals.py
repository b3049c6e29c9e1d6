"""Turns Ctrl-C, SIGTERM and SIGHUP into a request that a loop honours between steps, and breaks into one that hangs."""

from __future__ import annotations

import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from parlkit.errors import Interrupted
from parlkit.notices import inform

# Seconds for a step to end by itself, and then for its code to give way. `docker stop` kills after 10.
GRACE, _TO_GIVE_WAY, _POLL = 5.0, 2.0, 0.2
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
_listening: list[StopSignals] = []


class StopSignals:
    """Inside the block, `received` is the first signal's number.

    A second Ctrl-C, or another signal that has waited `GRACE` seconds, raises `Interrupted` wherever the main thread
    is, as soon as it is not busy. A third Ctrl-C raises it even then.

    Args:
        busy: whether an exception now would leave something half changed. Without it, only a second Ctrl-C raises.
        last_resort: saves from another thread when the main one is stuck, and returns what to tell the user. The
            process then ends.
    """

    def __init__(self, busy: Callable[[], bool] | None = None, last_resort: Callable[[], str] | None = None) -> None:
        self.received: int | None = None
        self._busy, self._last_resort = busy, last_resort
        self._repeats = 0  # Ctrl-Cs after the first signal
        self._overdue = self._raised = self._heeded = self._parked = False
        self._cleanup = ExitStack()

    def __enter__(self) -> StopSignals:
        if threading.current_thread() is not threading.main_thread():
            return self
        if "paddle" in sys.modules:  # its own handler would print a C++ traceback and abort
            sys.modules["paddle"].disable_signal_handler()
        for number in _SIGNALS:
            if number not in (signal.SIGINT, signal.SIGTERM) and signal.getsignal(number) != signal.SIG_DFL:
                continue  # it would not have ended the process: nohup ignores it, or the program has a use for it
            previous = signal.signal(number, self._handle)
            self._cleanup.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)
        if self._busy:
            self._start_watching()
        return self

    def __exit__(self, *_: object) -> None:
        self.heed()
        self._cleanup.close()

    def heed(self) -> None:
        """Say that the loop has stopped, so that only Ctrl-C breaks into what follows."""
        self._heeded = True

    def interruption(self, news: str = "") -> Interrupted:
        number = self.received or signal.SIGINT
        return Interrupted(f"Stopped by {signal.Signals(number).name}. {news}".strip(), number)

    def _handle(self, number: int, _: object) -> None:
        while self._parked:  # the last resort is reading what this thread would change
            time.sleep(_POLL)
        repeated = number == signal.SIGINT and self.received is not None
        self.received, self._repeats = self.received or number, self._repeats + repeated
        due = repeated or (self._overdue and not self._raised and not self._heeded)
        if due and ((repeated and self._repeats > 1) or not (self._busy and self._busy())):
            self._raised = True
            raise self.interruption()

    def _start_watching(self) -> None:
        """Python's handlers wait for native code to return, but the wakeup socket hears of a signal at once."""
        reader, writer = map(self._cleanup.enter_context, socket.socketpair())
        reader.settimeout(_POLL)
        writer.setblocking(False)
        previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        self._cleanup.callback(signal.set_wakeup_fd, previous)
        if previous != -1:  # an event loop needs it more
            signal.set_wakeup_fd(previous)
        else:
            _listening.append(self)
            self._cleanup.callback(_listening.remove, self)
        watcher = threading.Thread(target=self._watch, args=(reader,), name="parlkit-signals", daemon=True)
        watcher.start()
        self._cleanup.callback(watcher.join)
        self._cleanup.callback(writer.send, b"\0")

    def _watch(self, reader: socket.socket) -> None:
        assert self._busy is not None
        heard: list[int] = []
        first_at = stuck_at = math.inf
        told = False
        while not self._heeded:
            with suppress(TimeoutError):
                heard += [number for number in reader.recv(64) if number in _SIGNALS]
            if self._heeded or not (numbers := heard or [*filter(None, [self.received])]):
                continue
            now = time.monotonic()
            first_at = min(first_at, now)
            insisted = self._repeats > 0 or signal.SIGINT in numbers[1:]
            if not insisted and now < first_at + GRACE:
                continue
            busy = self._busy()
            if busy or not (insisted or set(numbers) - {signal.SIGINT}):
                stuck_at = math.inf
                if not told:
                    told = True
                    _tell(
                        "Waiting for an update or a write to end. A third Ctrl-C gives it up, unsaved."
                        if busy
                        else "Waiting for this step to end. Press Ctrl-C again to save and stop without it."
                    )
            elif now < (stuck_at := min(stuck_at, now)) + _TO_GIVE_WAY:
                self._overdue = True
                _wake_main_thread()
                time.sleep(_POLL)
            elif self._last_resort:
                self._give_up(numbers[0], self._last_resort)
                return

    def _give_up(self, number: int, save: Callable[[], str]) -> None:
        """The main thread is in native code that doesn't return, or in code that swallows every exception."""
        self.received, self._parked = self.received or number, True
        try:
            _wake_main_thread()
            _tell(str(self.interruption(save())))
            if number != signal.SIGINT or not hasattr(sys, "ps1"):  # Ctrl-C must not end a notebook's kernel
                os._exit(128 + number)
        finally:
            self._parked = False


def _wake_main_thread() -> None:
    """Have it run the handler. Where threads can be signalled, that also ends a sleep or a blocking read."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)


def _tell(message: str) -> None:
    with suppress(OSError):  # after SIGHUP there may be no terminal
        inform(message)


def _stop_listening() -> None:
    """A forked env worker would report its own signals through the socket that it inherited."""
    if _listening:
        signal.set_wakeup_fd(-1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_listening)
