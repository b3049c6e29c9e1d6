"""How collection scales with Ray actors, and what a step costs an actor, the learner and the network.

Run it on a quiet machine.
"""

import pickle
import tempfile
import time

import gymnasium
import numpy as np
from report import publish
from tasks.waiting import Waiting

import parlkit
from parlkit.distributed import cluster
from parlkit.distributed.rollout_worker import RolloutWorker, pack_for_rollouts

WAIT, LEAST_GAIN, SECONDS = 0.010, 6, 8
PRESETS = [("dqn", "CartPole-v1"), ("ddpg", "FetchPush-v4"), ("qrdqn", "PongNoFrameskip-v4")]


def slow_pole() -> gymnasium.Env:
    return Waiting("CartPole-v1", WAIT)


class Stopwatch(parlkit.Hook):
    """Times a stretch that starts once every actor has been heard from and the updates are compiled."""

    def on_start(self, run: parlkit.training.Run) -> None:
        self.heard, self.start = set(), None

    def on_step(self, run: parlkit.training.Run, step: parlkit.Step) -> None:
        self.heard.add(step.env[0] // run.settings.num_envs)
        now = np.array([run.steps, time.perf_counter(), time.process_time()])
        if self.start is None and len(self.heard) == run.settings.actors and run.agent.updates > 20:
            self.start = now
        if self.start is not None and now[1] - self.start[1] > SECONDS:
            self.steps, self.seconds, self.cpu_seconds = now - self.start
            run.stop()


def timed(algorithm: str, env: object, actors: int) -> tuple[Stopwatch, parlkit.training.Run]:
    watch, short = Stopwatch(), {"warmup": 100, "eval_every": 0, "final_episodes": 1, "eval_max_steps": 500}
    with tempfile.TemporaryDirectory() as folder:
        run = parlkit.train(
            algorithm, env, actors=actors, steps=10**6, logdir=folder, hooks=[watch], quiet=True, **short
        )
    return watch, run


def costs(algorithm: str, env: str) -> list[object]:
    watch, run = timed(algorithm, env, actors=1)
    settings, worker = run.settings, RolloutWorker()
    packed = pack_for_rollouts(run.agent, settings.make_source(), np.random.SeedSequence(0))
    worker.start(parlkit.__version__, packed, 0, 1.0, {"size": settings.num_envs, "seed": 0})
    late = settings.steps  # when the schedules have ended, and nearly every action needs the network
    worker.rollout(settings.actor_batch, late, None)
    started, steps = time.process_time(), 30 * settings.actor_batch
    sent = sum(len(worker.rollout(settings.actor_batch, late, None)) for _ in range(30)) / steps
    actor, learner = (time.process_time() - started) / steps, watch.cpu_seconds / watch.steps
    weights = len(pickle.dumps(run.agent.get_policy()))
    row = [f"{algorithm}, {env}", f"{1e3 * actor:.2f}", f"{1e3 * learner:.2f}", f"{sent:,.0f}", f"{weights:,}"]
    return [
        *row,
        f"{1 / learner:,.0f}",
        f"{actor / learner:.1f}",
        f"{WAIT / learner:.0f}",
        f"{sent / learner / 1e6:.2g}",
    ]


if __name__ == "__main__":
    with cluster.connected(None, 8):
        watches = {actors: timed("dqn", slow_pole, actors)[0] for actors in (1, 8)}
        rows = [costs(*preset) for preset in PRESETS]
    header = ["Preset", "A, ms", "L, ms", "Bytes a step", "Bytes of weights", "Most steps a second"]
    publish("saturation", [*header, "Actors that fill it", "The same if A is 10 ms", "MB/s inwards"], rows)
    rates = {actors: watch.steps / watch.seconds for actors, watch in watches.items()}
    rows = [[actors, f"{rate:.0f}", f"{rate / rates[1]:.1f}"] for actors, rate in rates.items()]
    misses = [f"{LEAST_GAIN} times with 8 actors"] * bool(rates[8] < LEAST_GAIN * rates[1])
    publish("scaling", ["Actors", "Steps a second", "Times one actor's"], rows, misses)
