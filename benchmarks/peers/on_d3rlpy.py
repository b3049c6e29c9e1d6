"""A case on d3rlpy, with no logs."""

from typing import Any

import d3rlpy
import torch
from d3rlpy import algos, models

from peers import cases, envs
from peers.pacing import Pacer

ENDLESS = 10**9


def config_of(case: cases.Case) -> Any:
    encoder = models.VectorEncoderFactory(list(case.hidden))
    if "Pendulum" in case.env:
        twin = {"actor_encoder_factory": encoder, "critic_encoder_factory": encoder, "batch_size": case.batch}
        if case.offline:  # with no Lagrange multiplier, whose update would cost it a second pass
            return algos.CQLConfig(**twin, n_action_samples=cases.SAMPLED_ACTIONS, alpha_learning_rate=0.0)
        return algos.SACConfig(**twin)
    shared = {"encoder_factory": encoder, "batch_size": case.batch, "learning_rate": cases.LR}
    shared["target_update_interval"] = cases.SYNC_EVERY
    if case.env == cases.PONG:
        shared["encoder_factory"] = models.PixelEncoderFactory(feature_size=case.hidden[0])
        shared["observation_scaler"] = d3rlpy.preprocessing.PixelObservationScaler()
    if case.algorithm == "qrdqn":
        shared["q_func_factory"] = models.QRQFunctionFactory(n_quantiles=cases.QUANTILES)
    return (algos.DiscreteCQLConfig if case.offline else algos.DQNConfig)(**shared)


def main() -> None:
    pacer = Pacer()
    torch.set_num_threads(pacer.cores)
    torch.set_flush_denormal(True)
    case = pacer.case
    algorithm, env = config_of(case).create(device="cpu"), envs.make(case.env)
    loop = {"n_steps": ENDLESS, "n_steps_per_epoch": 1_000, "save_interval": ENDLESS, "show_progress": False}
    loop |= {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "callback": lambda _, __, step: pacer.tick(step)}
    if case.algorithm == "predict":
        algorithm.build_with_env(env)
        obs = env.observation_space.sample()[None]
        pacer.repeat(lambda: algorithm.predict(obs))
    if case.offline:
        algorithm.fit(d3rlpy.dataset.MDPDataset(**envs.logged(case.env)), **loop)
    algorithm.fit_online(
        env,
        d3rlpy.dataset.create_fifo_replay_buffer(cases.MEMORY, env=env, write_at_termination=False),
        None if case.algorithm == "sac" else algos.ConstantEpsilonGreedy(cases.EPSILON),
        update_interval=case.every,
        n_updates=case.updates,
        update_start_step=cases.WARMUP,
        **loop,
    )


if __name__ == "__main__":
    main()
