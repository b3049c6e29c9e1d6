"""The settings of the optimiser and of the families of losses."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

from parlkit import schedules
from parlkit.recipes.groups.base import Group, with_flag
from parlkit.recipes.groups.network import TAKEN
from parlkit.settings.fields import LearningRate, Needs, setting

_NUMBER = Needs("when the learning rate is a schedule of your own")
_ADAM, _ADAMW = Needs("on SGD or RMSProp"), Needs("without --optimizer adamw")
_MOMENTUM = Needs("without --optimizer sgd or rmsprop")
_DECAY = Needs("with --lr_schedule constant", lambda run: run.settings.lr_schedule != "constant")
_FIRST = Needs("once a learned temperature is resumed", lambda run: not (run.resumed and run.settings.learn_alpha))
_TAU = "the soft (Polyak) update coefficient: target += tau * (online - target); 1 is a hard update"


class Optimizer(Group):
    """The optimiser."""

    lr: LearningRate = setting(1e-3, "the learning rate at the start; from Python, a schedule also works", gt=0, le=1)
    lr_schedule: Literal["constant", "linear", "cosine"] = setting(
        "linear", "how the learning rate moves from --lr to --lr_end over the run", needs=_NUMBER
    )
    lr_end: float = setting(0.0, "the learning rate at the end of the run", ge=0, le=1, needs=(_DECAY, _NUMBER))
    optimizer: Literal["adam", "adamw", "rmsprop", "sgd"] = setting("adam", "the optimiser", fixed=True)
    adam_epsilon: float = setting(1e-8, "the epsilon in Adam's denominator", gt=0, needs=_ADAM, rare=True)
    weight_decay: float = setting(0.01, "AdamW's decoupled weight decay", ge=0, le=1, needs=_ADAMW, rare=True)
    momentum: float = setting(0.0, "the momentum of SGD or RMSProp", ge=0, le=0.9999, needs=_MOMENTUM, rare=True)
    clip_norm: float | None = setting(None, "clip the gradient to this global norm", gt=0)
    clip_value: float | None = setting(None, "clip each element of the gradient to +/- this", gt=0, rare=True)

    def make_lr(self) -> schedules.Schedule:
        """The learning rate, as a function of the count of updates.

        In a run with these settings it follows that run's progress, however many gradient steps an update takes. In a
        loop with no run, it spans `planned_updates`.
        """
        if callable(self.lr):
            return self.lr
        return self._over_the_run(self.lr_schedule, self.lr, self.lr_end)

    def optimizer_options(self) -> dict[str, Any]:
        """The arguments of a built-in algorithm that concern its optimiser, with `lr`, and its `engine`."""
        from parlkit import engine

        options: dict[str, Any] = {"clip_norm": self.clip_norm, "clip_value": self.clip_value}
        if self.optimizer in ("adam", "adamw"):
            options["adam_epsilon"] = self.adam_epsilon
        if self.optimizer == "adamw":
            options["optimizer"] = partial(engine.AdamW, weight_decay=self.weight_decay)
        elif self.optimizer != "adam":
            options["optimizer"] = partial(
                engine.SGD if self.optimizer == "sgd" else engine.RMSProp, momentum=self.momentum
            )
        return {"lr": self.make_lr(), "engine": self.make_engine(), **options}


class QLearning(Optimizer):
    """Q-learning."""

    double_q: bool = setting(True, "double Q-learning: the online network picks the next action")
    dueling: bool = setting(False, "a dueling network, with value and advantage heads", fixed=True, needs=TAKEN)
    sync_every: int = setting(100, "gradient updates between updates of the target network", ge=1)
    tau: float = setting(1.0, _TAU, gt=0, le=1)

    def learner_options(self) -> dict[str, Any]:
        """The arguments that every Q-learner obeys: `gamma`, `tau` and the `optimizer_options`."""
        return {"gamma": self.gamma, "tau": self.tau, **self.optimizer_options()}


class ActorCritic(Optimizer):
    """The actor and the critics."""

    actor_lr: LearningRate | None = setting(None, "the actor's learning rate at the start; none is --lr", gt=0, le=1)
    tau: float = setting(0.005, _TAU, gt=0, le=1)

    def make_actor_lr(self, delay: int = 1) -> schedules.Schedule:
        """The actor's learning rate, as a function of the count of its own updates. It decays as the critics' does.

        Args:
            delay: the critics' updates for each one of the actor's.
        """
        own, critics, scale = self.actor_lr, self.lr, 1.0
        if callable(own):
            return own
        if not callable(critics):
            scale = (own or critics) / critics
            own = scale * critics
        elif own is None:
            stepped = hasattr(critics, "step")  # a Paddle scheduler, which each optimiser steps at its own pace
            return critics if delay == 1 or stepped else lambda count: critics(count * delay)
        return self._over_the_run(self.lr_schedule, own, scale * self.lr_end, delay)

    def actor_critic_options(self) -> dict[str, Any]:
        """The arguments that every actor-critic obeys: `gamma`, `tau`, both learning rates and the optimiser's."""
        options = {"gamma": self.gamma, "tau": self.tau, **self.optimizer_options()}
        return {"critic_lr": options.pop("lr"), "actor_lr": self.make_actor_lr(), **options}


class PolicyDelay(ActorCritic):
    """Fewer updates of the actor than of the critics."""

    policy_freq: int = setting(2, "the policy delay: critic updates for each update of the actor and the targets", ge=1)

    def actor_critic_options(self) -> dict[str, Any]:
        return super().actor_critic_options() | {"actor_lr": self.make_actor_lr(delay=self.policy_freq)}


class TwinDelayed(PolicyDelay):
    """TD3's target policy smoothing and policy delay."""

    policy_noise: float = setting(
        0.2,
        "target policy smoothing: the standard deviation of the noise on the target's action",
        ge=0,
        needs=Needs("with --noise_clip 0", lambda run: run.settings.noise_clip),
    )
    noise_clip: float = setting(
        0.5,
        "the noise on the target's action is clipped to +/- this",
        ge=0,
        needs=Needs("with --policy_noise 0", lambda run: run.settings.policy_noise),
    )

    def twin_delayed_options(self) -> dict[str, Any]:
        """The arguments of `TD3`: the `actor_critic_options`, these three settings and a seed."""
        own = {"policy_noise": self.policy_noise, "noise_clip": self.noise_clip, "policy_freq": self.policy_freq}
        return self.actor_critic_options() | own | {"seed": (self.seed, 1)}  # a stream apart from the agent's


class Temperature(Group):
    """The entropy temperature."""

    alpha: float = setting(0.2, "the entropy temperature, or its first value if it is learned", ge=0, needs=_FIRST)
    learn_alpha: bool = setting(True, "learn the temperature, to hold the policy's entropy at a target", fixed=True)
    log_space: bool = setting(True, "learn log(alpha) and not alpha itself", fixed=True, needs=with_flag("learn_alpha"))
    target_entropy: float | None = setting(
        None, "the entropy that the temperature aims at; none is -act_dim", needs=with_flag("learn_alpha")
    )
