"""The settings of a run that starts from a controller, a policy or a log."""

from __future__ import annotations

from parlkit.errors import require
from parlkit.recipes.groups.base import OnlineGroup
from parlkit.settings.base import Preset
from parlkit.settings.fields import setting
from parlkit.settings.resolution import Draft

_GENTLE: Preset = {"anchor": 0.05, "noise": 0.12, "hold_exponent": None, "epsilon": 0.0, "warmup": 1_000}
_GENTLE |= {"epsilon_start": 0.1, "search": False, "noise_kind": "gaussian", "alpha": 0.002, "policy_noise": 0.05}
_ON_A_PLANT: Preset = {"bins": 0, "layer_norm": True, "n_step": 1, "gamma": 0.95, "tau": 0.1}
_MORE_UPDATES: Preset = {"update_every": 1, "updates_per_round": 2}


def _gently(draft: Draft) -> Preset:
    """An anchored actor follows its critics' slope however slight, so those get more updates."""
    if draft.given.get("anchor") == 0 or not any(map(draft.given.get, ("controller", "init_from", "data"))):
        return {}
    usual = _ON_A_PLANT | _MORE_UPDATES if draft.given.get("controller") else {}
    if hasattr(draft.recipe, "actor_lr"):
        usual |= _MORE_UPDATES | {"tau": 0.01}
    return usual | draft.preset | _GENTLE


class GentleStart(OnlineGroup):
    """Starting from a controller, a policy or a log."""

    _rules = [_gently]

    controller: str | None = setting(
        None,
        "the controller in service, as module:function, module:Class or a run: learning starts from it, and it takes "
        "over while a limit is being broken",
        code=True,
    )
    anchor: float = setting(
        0.0,
        "the size of the policy's steps, or 0 for no bound; with a controller, --init_from or --data it is 0.05",
        ge=0,
        le=2,
        rare=True,
    )

    def _check(self) -> None:
        super()._check()
        require(not self.controller or self.anchor, "The policy can't start from --controller with --anchor 0.")
        require(not (self.controller and self.actors), "A controller can't take over in Ray actors. Use --num_envs.")

    def _controller(self) -> object:
        return self._player("controller") if self.controller else None
