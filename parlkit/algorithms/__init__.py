"""The algorithms: each owns a Model, its optimisers and its target networks, and learns from a `Batch`.

In formulas, a prime on a network (`Q'`, `pi'`) marks its target network, and `s'` is the next observation. `discount`
is `gamma^k` for an n-step window of k steps, and 0 where the episode terminated.

Recurring arguments:
    batch: B transitions, in the network's units.
    action: The actions taken: (B,) indices from 0 if they are discrete, and else (B, A) in [-1, 1].
    reward: (B,) discounted sum of the rewards in each n-step window.
    discount: (B,) `gamma^k` for a window of k steps, or 0 where the episode terminated.
    next_obs: (B, ...) preprocessed observations at the end of each n-step window.
    terminal: (B,) or (B, 1), true where the episode terminated. A time limit is not a terminal.
    mask: (B, A) bools, true for the legal actions. None if all are.
    next_mask: (B, A) bools, true for the actions that are legal in the next state. None if all are.
    weight: (B,) importance weights from prioritised replay, or None for equal weights.
    advantage: (B,) advantages.
    noise: (B, A) standard normal samples, which draw an action or its smoothing.
    alpha: (1,) the temperature.
    double_q: Whether the online network picks the next action (van Hasselt et al., 2016).
    kappa: The Huber loss's threshold between its quadratic and its linear part, above 0.
    decay: Weight kept by the old target, from 0 to 1. 0 is a hard update, and None means `1 - tau`.
    engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
    optimizer: The optimiser of all the model's parameters.
    **options: The optimiser and the engine: see `OptimizerOptions`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
