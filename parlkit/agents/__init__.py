"""Env values in, env actions out: exploration, normalisation, and feeding batches to an algorithm.

Recurring arguments:
    memory: The replay memory. With none, the agent can act but not learn.
    batch_size: Transitions in each gradient update.
    sync_every: Gradient updates between updates of the target network.
    normalize: `auto`, `none`, `bounds`, `running`, `robust` or a `Normalization`, which is saved with the policy.
    normalize_values: Whether values are normalised by the algorithm's `popart`. None does so unless a loss of your own
        depends on the rewards' units.
    seed: The random seed of exploration and of sampling batches.
    env: The env's index in the batch.
    roster: The team's groups.
    epsilon: A number, or a schedule over exploring steps.
    hold_exponent: Repeat each random action for min(zipf(this), `max_hold`) steps; None takes it just once.
    max_hold: The most steps for which a random action is repeated.
    search: Whether every action is random, and repeated for min(zipf(1.5), 40) steps, until some reward has differed.
    subgoals: What h-DQN's meta-controller chooses from.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
