"""Hindsight replay on the Fetch robot: DDPG as it is, with another memory. It needs the robotics extra.

python examples/her/train.py --env FetchPush-v4

It takes the flags and presets of `parlkit train ddpg`, and gives the same weights.
"""

from parlkit import UsageError, cli, distributed, training
from parlkit.agents import ContinuousAgent
from parlkit.algorithms import DDPG
from parlkit.models import ActorCritic
from parlkit.recipes import DDPGSettings
from parlkit.replay import HindsightMemory


@cli.command
def main() -> None:
    settings = cli.parse_settings(DDPGSettings, env="FetchReach-v4")
    if settings.her == "off":
        raise UsageError("This script always uses hindsight. For --her off, run examples/ddpg/train.py.")
    source = settings.make_source()
    spaces = source.spaces

    # A failed episode did reach some goal. The memory replays it as if that had been the one asked for,
    # and has the env's compute_reward, or a distance, say what each step would then have paid.
    memory = HindsightMemory(
        settings.mem_size,
        source.goals(settings.goal_threshold),
        settings.n_step,
        settings.make_priorities(),
        strategy="future" if settings.her == "auto" else settings.her,
        ratio=settings.her_ratio,
        moved_weight=settings.moved_weight,
        moved_distance=settings.moved_distance,
        balance=settings.balance,  # rare ways of moving the goal, such as lifting it, are replayed more often
        practice=settings.practice,  # and in some episodes the agent tries them again, in place of the env's goal
    )

    # The Model is an actor and a critic, which see the observation and the goal.
    model = settings.build_model(ActorCritic, spaces)

    # Rewards of -1 or 0 bound the returns, so the Algorithm clips its target. The penalty keeps tanh from saturating.
    algorithm = DDPG(
        model,
        sync_every=settings.sync_every,
        target_clip=settings.target_clip,
        bound_targets=settings.bound_targets,
        action_penalty=settings.action_penalty,
        saturation_penalty=settings.saturation_penalty,
        bootstrap_terminals=settings.bootstrap_terminals,
        **settings.actor_critic_options(),  # gamma, tau, both learning rates, gradient clipping and the engine
    )

    # The Agent adds noise, maps actions to the env's bounds, and feeds the Algorithm from the memory.
    exploration = settings.make_exploration()
    agent = ContinuousAgent(algorithm, spaces, memory=memory, exploration=exploration, **settings.agent_options())

    # The run brings the folder, resuming and Ctrl-C. `going` evaluates, logs and saves when that is due.
    with training.start(agent, source, settings, experience=distributed.experience) as run:
        while run.going():
            if not settings.actors:  # Ray's actors choose their own actions
                run.envs.send(agent.act(run.envs.obs, explore=True, mask=run.envs.mask))
            run.record_updates(agent.update_many(run.updates_due()))  # while envs in other processes step
            step, episodes = run.envs.receive()
            agent.observe(step)
            run.record_step(step, episodes)
    print(run)


if __name__ == "__main__":
    main()
