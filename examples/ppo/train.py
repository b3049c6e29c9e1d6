"""PPO in three layers. It takes the flags and presets of `parlkit train ppo`, and gives the same weights.

python examples/ppo/train.py --env CartPole-v1
"""

from parlkit import cli, distributed, training
from parlkit.agents import OnPolicyAgent
from parlkit.algorithms import PPO
from parlkit.recipes import PPOSettings
from parlkit.replay import RolloutBuffer


@cli.command
def main() -> None:
    settings = cli.parse_settings(PPOSettings)
    source = settings.make_source()
    spaces = source.spaces

    # The Model is a policy, with a head for each part of the action, and a state value: a PolicyValue, or your --model.
    model = settings.make_model(spaces)

    # The Algorithm computes advantages by GAE, and takes several epochs of minibatches on the clipped objective.
    algorithm = PPO(
        model,
        choices=spaces.choices,
        clip_ratio=settings.clip_ratio,
        epochs=settings.epochs,
        recompute_advantages=settings.recompute_advantages,
        batch_size=settings.batch_size,
        target_kl=settings.target_kl,
        seed=(settings.seed, 1),
        **settings.on_policy_options(),  # gamma, lambda, the losses' weights, the learning rate and the engine
    )

    # The memory holds one rollout: the steps since the last update, each with its action's log-probability.
    memory = RolloutBuffer(settings.update_every, settings.sequence_length if settings.recurrent else None)

    # The Agent samples the policy, maps its actions to the env's, and hands each full rollout to the Algorithm.
    agent = OnPolicyAgent(algorithm, spaces, memory=memory, **settings.agent_options())

    # The run brings the folder, resuming and Ctrl-C. `going` evaluates, logs and saves when that is due.
    with training.start(agent, source, settings, experience=distributed.experience) as run:
        while run.going():
            if not settings.actors:  # Ray's actors choose their own actions
                run.envs.send(agent.act(run.envs.obs, explore=True, mask=run.envs.mask))
            step, episodes = run.envs.receive()
            agent.observe(step)
            if run.updates_due():  # the buffer is full: learn from it before acting again
                run.record_updates(agent.update_many(1))
            run.record_step(step, episodes)
    print(run)


if __name__ == "__main__":
    main()
