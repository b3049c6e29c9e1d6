"""Judges each program in a process of its own, forked from this one so that it starts with everything imported."""

import gc
import linecache
import multiprocessing
import os
import signal
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection, wait

import numpy as np
import paddle

from fuzzing.comparison import CRASH, REJECTED, Verdict, judge
from fuzzing.programs import Program
from parlkit import Model, engine

_SECONDS = 120  # after which a child counts as hung


def verdicts(programs: Iterable[Program], jobs: int = 1) -> Iterator[tuple[Program, Verdict]]:
    """In the order in which they finish."""
    paddle.disable_signal_handler()  # Paddle's can hang on SIGTERM
    _warm_up()
    context, waiting = multiprocessing.get_context("fork"), iter(programs)
    running: dict[int, tuple[Program, multiprocessing.process.BaseProcess, Connection]] = {}
    while True:
        while len(running) < jobs and (program := next(waiting, None)):
            reader, writer = context.Pipe(duplex=False)
            process = context.Process(target=_child, args=(program, writer), daemon=True)
            process.start()
            writer.close()
            running[process.sentinel] = program, process, reader
        if not running:
            return
        for sentinel in wait(list(running)):
            program, process, reader = running.pop(sentinel)
            process.join()
            yield program, _verdict(reader, process.exitcode)


def _warm_up() -> None:
    model = Model()
    model.layer = paddle.nn.Linear(2, 2)
    engine.minimize(lambda x: model.layer(x).mean(), model.parameters(), engine.Adam())(np.ones((2, 2)))
    gc.freeze()  # a child's collections would copy every page


def _child(program: Program, writer: Connection) -> None:
    for stream in 1, 2:  # Paddle's report of a crash is long
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    gc.disable()
    linecache.checkcache = lambda *_: None  # Paddle takes a traceback at every traced operation
    signal.alarm(_SECONDS)
    verdict = judge(program, lambda: writer.send(None))
    writer.send(verdict._replace(detail=verdict.detail[:1000]))  # it must fit in the pipe


def _verdict(reader: Connection, status: int | None) -> Verdict:
    messages = []
    with reader:
        try:
            while True:
                messages.append(reader.recv())
        except EOFError:
            pass
    if status == 0:
        return messages[-1]
    cause = f"the process ended with {signal.Signals(-status).name if status and status < 0 else f'status {status}'}"
    return Verdict(CRASH, cause) if messages else Verdict(REJECTED, f"{cause}, in eager Paddle")
