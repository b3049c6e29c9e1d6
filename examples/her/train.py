"""Hindsight replay on the Fetch robot: DDPG as it is, with another memory. It needs the robotics extra.

python examples/her/train.py --env FetchPush-v4

It takes the flags and presets of `parlkit train ddpg`, and gives the same weights.
"""

from parlkit import UsageError, cli, distributed, recipes
from parlkit.agents import ContinuousAgent
from parlkit.algorithms import DDPG
from parlkit.replay import HindsightMemory
from parlkit.training import train_online


@cli.command
def main() -> None:
    settings = cli.parse_settings(recipes.DDPGSettings, env="FetchReach-v4")
    if settings.her == "off":
        raise UsageError("This script always uses hindsight. For --her off, run examples/ddpg/train.py.")
    source = recipes.env_source(settings)

    # A failed episode did reach some goal. The memory replays it as if that had been the one asked for,
    # and has the env's compute_reward, or a distance, say what each step would then have paid.
    memory = HindsightMemory(
        settings.mem_size,
        source.goals(settings.goal_threshold),
        settings.n_step,
        recipes.priorities(settings),
        strategy="future" if settings.her == "auto" else settings.her,
        ratio=settings.her_ratio,
        moved_weight=settings.moved_weight,
        moved_distance=settings.moved_distance,
    )

    # Rewards of -1 or 0 bound the returns, so the target is clipped; the penalty keeps tanh from saturating.
    algorithm = DDPG(
        recipes.actor_critic(settings, source.spaces),
        gamma=settings.gamma,
        tau=settings.tau,
        actor_lr=recipes.actor_learning_rate(settings),
        critic_lr=recipes.learning_rate(settings),
        sync_every=settings.sync_every,
        target_clip=settings.target_clip,
        action_penalty=settings.action_penalty,
        bootstrap_terminals=settings.bootstrap_terminals,
        clip_norm=settings.clip_norm,
        clip_value=settings.clip_value,
        adam_epsilon=settings.adam_epsilon,
        engine=recipes.engine(settings),
    )
    agent = ContinuousAgent(
        algorithm,
        source.spaces,
        memory=memory,
        exploration=recipes.action_noise(settings),
        batch_size=settings.batch_size,
        normalize=recipes.scaling(settings),
        seed=settings.seed,
    )

    print(train_online(agent, source, settings, experience=distributed.experience))


if __name__ == "__main__":
    main()
