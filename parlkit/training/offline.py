"""The offline loop, and the run that serves it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from parlkit.agents.replay_agent import ReplayAgent
from parlkit.datasets.dataset import concerns
from parlkit.envs import EnvSource
from parlkit.envs.phase import BETWEEN_STEPS
from parlkit.errors import UsageError
from parlkit.notices import inform, warn
from parlkit.replay import LoggedMemory
from parlkit.settings.loops import OfflineSettings
from parlkit.training.diagnostics import OfflineDiagnostics
from parlkit.training.hooks import Hook
from parlkit.training.monitor import standard_hooks
from parlkit.training.prices import Prices
from parlkit.training.run import Run

_NORMALIZER_ROWS = 100_000  # observations from which the normaliser takes its statistics; for images, a twentieth


def train_offline(
    agent: ReplayAgent, source: EnvSource | None, settings: OfflineSettings, hooks: Sequence[Hook] = ()
) -> Run:
    """Train an agent on logged data with the standard loop, and return the finished run."""
    with start_offline(agent, source, settings, hooks) as run:
        run._after_updates = BETWEEN_STEPS
        while run.going():
            run.record_updates(agent.update_many(run.updates_due()))
    return run


@contextmanager
def start_offline(
    agent: ReplayAgent, source: EnvSource | None, settings: OfflineSettings, hooks: Sequence[Hook] = ()
) -> Iterator[Run]:
    """Open a run for an offline loop of your own, in which a step is a gradient update. The rest is as for `start`."""
    hooks, memory = standard_hooks(settings, settings.updates, hooks), agent.memory
    if not isinstance(memory, LoggedMemory):
        raise UsageError("Offline training needs an agent with memory=LoggedMemory(data).")
    data = memory.data
    kept = f", with {len(memory.held_out):,} episodes held out" if len(memory.held_out) else ""
    inform(f"Learning from {len(memory):,} transitions{kept}.")
    for note in data.notes:
        inform(note)
    for concern in concerns(data):
        warn(concern)
    layout = data.spaces.observations
    stride = 1 + len(memory) // (_NORMALIZER_ROWS // 20 if data.spaces.has_images else _NORMALIZER_ROWS)
    agent.encoder.fit(layout.pack(step.obs) for step in data.steps(memory.rows[::stride]))
    agent.masked = data.spaces._restricts(data.obs, data.mask) or data.spaces._restricts(data.next_obs, data.next_mask)
    agent.input_names = data.column_names or (source.observation_names if source else ())
    own: dict[str, Any] = {}
    if limits := settings._limits:
        agent._keep_costs(settings._cost_keys)
        own["prices"] = prices = Prices(limits)
        prices.take_log(data, memory.rewards)

    run = Run(agent, source, settings, data.fingerprint)
    diagnostics = OfflineDiagnostics(float(memory.rewards.min()), float(memory.rewards.max()))
    with run.opened([diagnostics, *own.values(), *hooks], own):
        yield run
