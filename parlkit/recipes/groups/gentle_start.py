"""The settings of a run that starts from a controller, a policy or a log."""

from __future__ import annotations

import parlkit
from parlkit import user_code
from parlkit.errors import require
from parlkit.recipes.groups.base import OnlineGroup
from parlkit.settings.base import Preset
from parlkit.settings.fields import setting
from parlkit.settings.resolution import Draft

_GENTLE: Preset = {"anchor": 0.05, "noise": 0.12, "hold_exponent": None, "epsilon": 0.0, "warmup": 1_000}
_GENTLE |= {"epsilon_start": 0.1, "search": False, "alpha": 0.002, "policy_noise": 0.05}
_FEW_STEPS: Preset = {"bins": 0, "layer_norm": True, "n_step": 1, "gamma": 0.95, "update_every": 1}
_FEW_STEPS |= {"updates_per_round": 2, "tau": 0.01}


def _gently(draft: Draft) -> Preset:
    if draft.given.get("anchor") == 0 or not any(map(draft.given.get, ("controller", "init_from", "data"))):
        return {}
    return _GENTLE | (_FEW_STEPS | draft.preset if draft.given.get("controller") else {})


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
    )

    def _check(self) -> None:
        super()._check()
        require(not self.controller or self.anchor, "The policy can't start from --controller with --anchor 0.")
        require(not (self.controller and self.actors), "A controller can't take over in Ray actors. Use --num_envs.")

    def _controller(self) -> object:
        if not self.controller:
            return None
        return self.code_of("controller") if user_code.is_code(self.controller) else parlkit.load(self.controller)
