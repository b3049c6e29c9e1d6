"""CQL in three layers. It takes the flags and presets of `parlkit train cql`, and gives the same weights.

python examples/cql/train.py --data log.csv [--env CartPole-v1]
"""

from parlkit import cli, recipes
from parlkit.agents import ContinuousAgent, QAgent
from parlkit.algorithms import CQL, DiscreteCQL
from parlkit.training import train_offline


@cli.command
def main() -> None:
    settings = cli.parse_settings(recipes.CQLSettings)

    # The data set stands where an env would: it gives the spaces, and its transitions are the memory.
    data = recipes.dataset(settings)
    feeding = {
        "memory": recipes.logged_memory(settings, data),
        "batch_size": settings.batch_size,
        "normalize": recipes.scaling(settings),
        "seed": settings.seed,
    }
    learning = {
        "gamma": settings.gamma,
        "tau": settings.tau,
        "min_q_weight": settings.min_q_weight,
        "clip_norm": settings.clip_norm,
        "clip_value": settings.clip_value,
        "adam_epsilon": settings.adam_epsilon,
        "engine": recipes.engine(settings),
    }

    # The Algorithm is an online one's loss, plus a penalty on the values of actions that the data doesn't show.
    if data.spaces.discrete:
        model = recipes.q_model(settings, data.spaces)
        lr = recipes.learning_rate(settings)
        algorithm = DiscreteCQL(model, lr=lr, double_q=settings.double_q, kappa=settings.kappa, **learning)
        agent = QAgent(algorithm, data.spaces, sync_every=settings.sync_every, **feeding)
    else:
        algorithm = CQL(
            recipes.actor_critic(settings, data.spaces),
            actor_lr=recipes.actor_learning_rate(settings),
            critic_lr=recipes.learning_rate(settings),
            policy_eval_start=settings.cloning_updates,
            with_automatic_entropy_tuning=settings.learn_alpha,
            with_lagrange=settings.lagrange_thresh is not None,
            lagrange_thresh=settings.lagrange_thresh or 0.0,
            alpha=settings.alpha,
            sampled_actions=settings.sampled_actions,
            cloning_weight=settings.cloning_weight,
            backup_entropy=settings.backup_entropy,
            log_space=settings.log_space,
            target_entropy=settings.target_entropy,
            seed=(settings.seed, 1),
            **learning,
        )
        agent = ContinuousAgent(algorithm, data.spaces, **feeding)

    # An env only scores the policy. With none, fitted Q evaluation estimates that from held-out episodes.
    source = recipes.env_source(settings, spaces=data.spaces) if settings.env else None
    print(train_offline(agent, source, settings, [recipes.Estimating()]))


if __name__ == "__main__":
    main()
