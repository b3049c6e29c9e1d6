"""Lets one thread at a time run a Model's Python code. Compiled calls don't take this lock."""

import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


class _ModelLock:
    """A re-entrant lock, which its holder can lend to a thread that it waits for."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._borrower: threading.Thread | None = None

    def __enter__(self) -> None:
        if threading.current_thread() is not self._borrower:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        if threading.current_thread() is not self._borrower:
            self._lock.release()

    def run_in_thread(self, work: Callable[[], Result]) -> Result:
        """Run `work` in a new thread, which holds the lock."""
        outcome = Future[Result]()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        with self:
            thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), name="parlkit-trace")
            lender, self._borrower = self._borrower, thread
            try:
                thread.start()
                return outcome.result()
            finally:
                if thread.ident is not None:
                    thread.join()  # after Ctrl-C too, since the work must not outlast the lock
                self._borrower = lender

    def _after_fork(self) -> None:
        """The thread that held the lock may not exist in the child."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self.reset()


MODEL_LOCK = _ModelLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=MODEL_LOCK._after_fork)
