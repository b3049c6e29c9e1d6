"""The loops, evaluation, run folders, logs, checkpoints and export. It knows no algorithm by name.

Recurring arguments:
    agent: The agent to train, with a memory: offline, a `LoggedMemory`.
    source: Builds the envs for training and for evaluation. Offline they are for evaluation only, and it may be None.
    settings: A recipe, or else an `OnlineSettings` or an `OfflineSettings`, as fits the loop.
    hooks: Your own `Hook` objects.
    experience: `parlkit.distributed.experience` lets Ray actors play, if the settings ask for some.
    run: The run, with its `agent`, `steps`, `log(name, value)` and `stop()`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
