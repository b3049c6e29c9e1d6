"""CQL in three layers. It takes the flags and presets of `parlkit train cql`, and gives the same weights.

python examples/cql/train.py --data log.csv [--env CartPole-v1]
"""

from parlkit import cli, training
from parlkit.agents import ContinuousAgent, QAgent
from parlkit.algorithms import CQL, DiscreteCQL
from parlkit.models import ActorCritic, QModel
from parlkit.recipes import CQLSettings, FQEHook
from parlkit.replay import LoggedMemory


@cli.command
def main() -> None:
    settings = cli.parse_settings(CQLSettings)

    # The data set stands where an env would: it gives the spaces, and its transitions are the memory.
    data = settings.make_dataset()
    memory = LoggedMemory(
        data,
        settings.n_step if data.length is None else 1,  # a file of n-step windows has its own
        held_out=data.held_out(settings.held_out),
        reward_scale=settings.reward_scale,
        clip_rewards=settings.clip_rewards,
    )

    # The Algorithm is an online one's loss, plus a penalty on the values of actions that the data doesn't show.
    if data.spaces.discrete:
        algorithm = DiscreteCQL(
            settings.build_model(QModel, data.spaces),
            min_q_weight=settings.min_q_weight,
            double_q=settings.double_q,
            kappa=settings.kappa,
            **settings.learner_options(),
        )
        agent = QAgent(
            algorithm, data.spaces, memory=memory, sync_every=settings.sync_every, **settings.agent_options()
        )
    else:
        algorithm = CQL(
            settings.build_model(ActorCritic, data.spaces, twin=True, gaussian=True),
            min_q_weight=settings.min_q_weight,
            sampled_actions=settings.sampled_actions,
            with_lagrange=settings.lagrange_thresh is not None,
            lagrange_thresh=settings.lagrange_thresh or 0.0,
            policy_eval_start=settings.cloning_updates,
            cloning_weight=settings.cloning_weight,
            cloning_min_std=settings.cloning_min_std,
            backup_entropy=settings.backup_entropy,
            alpha=settings.alpha,
            with_automatic_entropy_tuning=settings.learn_alpha,
            log_space=settings.log_space,
            target_entropy=settings.target_entropy,
            seed=(settings.seed, 1),
            **settings.actor_critic_options(),
        )
        agent = ContinuousAgent(algorithm, data.spaces, memory=memory, **settings.agent_options())

    # An env only scores the policy. With none, fitted Q evaluation estimates that from held-out episodes.
    source = settings.make_source(data.spaces) if settings.env else None
    with training.start_offline(agent, source, settings, [FQEHook()]) as run:
        while run.going():
            run.record_updates(agent.update_many(run.updates_due()))
    print(run)


if __name__ == "__main__":
    main()
