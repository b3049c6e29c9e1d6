"""The one offline loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from parlkit.datasets.dataset import concerns
from parlkit.envs import EnvSource
from parlkit.errors import require
from parlkit.notices import inform, warn
from parlkit.replay import LoggedMemory
from parlkit.training.diagnostics import OfflineDiagnostics
from parlkit.training.hooks import Hook, check_hooks
from parlkit.training.monitor import Bar, Curves
from parlkit.training.run import Run
from parlkit.training.settings import OfflineSettings
from parlkit.training.updating import Updater

if TYPE_CHECKING:
    from parlkit.agents.replay_agent import ReplayAgent

_SCALING_ROWS = 100_000  # observations from which the normaliser takes its statistics; for images, a twentieth


def train_offline(
    agent: ReplayAgent, source: EnvSource | None, settings: OfflineSettings, hooks: Sequence[Hook] = ()
) -> Run:
    """Train `agent` on its `LoggedMemory`. Envs from `source`, if there is one, are for evaluation only.

    A step of this run is an update.
    """
    check_hooks(hooks)
    memory = agent.memory
    require(isinstance(memory, LoggedMemory), "Offline training needs an agent with memory=LoggedMemory(data).")
    assert isinstance(memory, LoggedMemory)
    data = memory.data
    kept = f", with {len(memory.held_out):,} episodes held out" * bool(len(memory.held_out))
    inform(f"Learning from {len(memory):,} transitions{kept}.")
    for note in data.notes:
        inform(note)
    for concern in concerns(data):
        warn(concern)
    layout = data.spaces.observations
    stride = 1 + len(memory) // (_SCALING_ROWS // 20 if layout.image_axes else _SCALING_ROWS)
    agent.encoder.fit(layout.pack(step.obs) for step in data.steps(memory.rows[::stride]))
    agent.masked = data.mask is not None or data.next_mask is not None

    run, updater = Run(agent, source, settings, data.fingerprint), Updater()
    hooks = [Curves(), OfflineDiagnostics(memory), *([] if settings.quiet else [Bar(settings.updates)]), *hooks]
    with run.opened(hooks, {}):
        while run.going() and agent.updates < settings.updates:
            updater.update(run, 1, hooks)
    return run
