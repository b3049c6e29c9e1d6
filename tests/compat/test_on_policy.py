import math

import gymnasium
import numpy as np
import paddle
import pytest

import parlkit


class Table(parlkit.Model):
    """Logits of log(0.25) and log(0.75), and a value of the observation itself."""

    def __init__(self):
        super().__init__()
        self.actor, self.critic = paddle.nn.Linear(1, 2), paddle.nn.Linear(1, 1)
        logits = np.log(np.float32([0.25, 0.75]))
        arrays = np.zeros((1, 2), np.float32), logits, np.ones((1, 1), np.float32), np.zeros(1, np.float32)
        self.set_weights(dict(zip(self.get_weights(), arrays, strict=True)))

    def policy(self, obs):
        return self.actor(obs)

    def value(self, obs):
        return self.critic(obs).squeeze(1)

    def policy_and_value(self, obs):
        return self.policy(obs), self.value(obs)


ENTROPY = -0.25 * math.log(0.25) - 0.75 * math.log(0.75)


def test_ppos_losses_and_the_shapes_of_its_samples():
    from parl.algorithms.paddle.ppo import PPO

    ppo, obs = PPO(Table(), clip_param=0.2, norm_adv=False), np.float32([[1], [2]])
    assert [each.shape for each in ppo.sample(obs)] == [[2], [1, 2], [1, 2], [2]]
    assert ppo.sample(np.ones((4000, 1)))[1].numpy().mean() == pytest.approx(0.75, abs=0.03)
    # The ratios are 0.5 and 1.5. The values, 1 and 2, are clipped to 0.2 and 2.
    losses = ppo.learn(obs, np.float32([0, 1]), [0, 2], [3, 1], np.log([0.5, 0.5]), [2, 1], lr=0.01)
    assert losses == pytest.approx((0.5 * (2.8**2 + 1) / 2, -(0.5 * 2 + 1.2) / 2, ENTROPY), rel=1e-5)
    assert ppo.optimizer.get_lr() == 0.01


def test_a2cs_losses_are_sums():
    from parl.algorithms import A2C

    losses = A2C(Table(), 0.5).learn(np.float32([[1], [2]]), [0, 1], [2, -1], [3, 1], 1e-3, -0.1)
    pi_loss = -2 * math.log(0.25) + math.log(0.75)
    assert list(map(float, losses)) == pytest.approx([pi_loss + 1.25 - 0.2 * ENTROPY, pi_loss, 2.5, 2 * ENTROPY])


def test_impala_corrects_for_the_policy_that_acted_and_bootstraps_from_each_last_step():
    from parl.algorithms import IMPALA

    obs, actions, rewards, dones = np.float32([[1], [2], [4]] * 2), [0, 1, 0] * 2, [1, 1, 99] * 2, [0, 0, 0, 1, 0, 0]
    losses, kl = IMPALA(Table(), 3, 0.5).learn(obs, actions, np.zeros((6, 2)), rewards, dones, 1e-3, 0.0)
    # rho is 0.5 and 1. v - V is 0.75 and 1, and after the done 0 and 1. So are the advantages.
    assert float(losses.vf_loss) == pytest.approx(0.5 * (0.75**2 + 1 + 0 + 1))
    assert float(losses.pi_loss) == pytest.approx(-0.75 * math.log(0.25) - 2 * math.log(0.75))
    assert (float(losses.entropy), float(kl)) == pytest.approx((4 * ENTROPY, math.log(2) - ENTROPY), rel=1e-5)


def test_oac_shifts_its_mean_up_the_optimistic_gradient():
    from parl.algorithms import OAC

    class Linear(parlkit.Model):
        def __init__(self):
            super().__init__()
            self.actor, self.critic = paddle.nn.Linear(1, 1), paddle.nn.Linear(1, 1)

        def policy(self, obs):
            return 0 * self.actor(obs), obs * 0 + math.log(0.1)

        def value(self, obs, action):
            return 0 * self.critic(obs) - 2 * action, 1 + action  # the mean falls with the action, and the larger rises

        def get_actor_params(self):
            return self.actor.parameters()

        def get_critic_params(self):
            return self.critic.parameters()

    for beta, sign in (0.0, -1), (1.0, 1):
        actions = OAC(Linear(), beta=beta, delta=2.0).get_optimistic_exploration_action(np.zeros((2000, 1))).numpy()
        assert (np.arctanh(actions).mean(), np.arctanh(actions).std()) == pytest.approx((0.2 * sign, 0.1), abs=0.01)


def test_the_functions_of_arrays():
    from parl.utils import calc_discount_sum_rewards, calc_gae, np_cross_entropy, np_softmax

    assert calc_discount_sum_rewards([1, 2, 4], 0.5).tolist() == [3, 4, 4]
    assert calc_gae([1, 2], [1, 4], np.array([8]), 0.5, 0.5).tolist() == [2.5, 2]
    chances = np_softmax(np.log([[1.0, 3.0]]) + 1000)
    for labels in np.array([[1]]), np.array([[0, 1]]):
        assert np_cross_entropy(chances, labels).tolist() == [[pytest.approx(-math.log(0.75))]]


def test_window_statistics():
    from parl.utils.time_stat import TimeStat
    from parl.utils.window_stat import WindowStat

    window, seconds = WindowStat(2), TimeStat()
    assert window.mean is seconds.mean is None
    with seconds:
        for value in 9, 1, 3:
            window.add(value)
    assert (window.min, window.mean, window.max, window.count) == (1, 2, 3, 3) and seconds.mean > 0


def test_distributions():
    from parl.core.paddle import policy_distribution as kinds

    logits, zeros = paddle.to_tensor([[0.25, 0.75]]).log(), paddle.zeros([1, 2])
    one, uniform = kinds.CategoricalDistribution(logits), kinds.CategoricalDistribution(zeros)
    found = one.entropy(), one.logp(paddle.to_tensor([1])), one.kl(uniform)
    assert list(map(float, found)) == pytest.approx([ENTROPY, math.log(0.75), math.log(2) - ENTROPY], rel=1e-5)
    both = kinds.SoftMultiCategoricalDistribution(paddle.concat([logits, zeros], 1), [0, 0], [1, 1])
    assert (float(both.entropy()), float(both.sample().sum())) == pytest.approx((ENTROPY + math.log(2), 2))
    near, far = (kinds.DiagGaussianDistribution((zeros + mean, zeros)) for mean in (0, 2))
    assert (float(near.kl(far)), float(near.logp(zeros))) == pytest.approx((4, -math.log(2 * math.pi)))


def test_distributions_refuse_logits_of_the_wrong_rank_as_parl_does():
    from parl.core.paddle import policy_distribution as kinds

    wrong = paddle.zeros([4, 1, 3])
    for kind in kinds.CategoricalDistribution, kinds.SoftCategoricalDistribution:
        with pytest.raises(AssertionError, match=r"not \(4, 1, 3\)"):
            kind(wrong)
    for logits in (wrong, wrong), paddle.zeros([4, 3]), paddle.zeros([2, 3]):
        with pytest.raises(AssertionError, match="Give"):
            kinds.DiagGaussianDistribution(logits)


def test_normalising_wrappers_report_the_envs_own_episodes():
    import gym
    from parl.env import MonitorEnv, VectorEnv, get_ob_rms, get_wrapper_by_cls, wrap_rms

    envs = VectorEnv([wrap_rms(gym.make("CartPole-v1", max_episode_steps=3), 0.99)])
    envs.reset()
    infos = [envs.step([0])[3][0] for _ in range(7)]
    assert [(info["episode"]["r"], info["bad_transition"]) for info in infos if info] == [(3, True)] * 2
    monitor, statistics = get_wrapper_by_cls(envs.envs[0], MonitorEnv), get_ob_rms(envs.envs[0])
    assert (list(monitor.next_episode_results()), list(monitor.next_episode_results())) == ([(3, 3)] * 2, [])
    test = wrap_rms(gym.make("CartPole-v1"), None, test=True, ob_rms=statistics)
    test.reset()
    assert test.step(0)[1] == 1 and round(statistics.count) == 10


def test_old_gyms_box_and_goal_env_and_parls_assertions():
    import gym
    from parl.utils import CSVLogger, LinearDecayScheduler, PiecewiseScheduler

    for box in gym.spaces.Box(-1, 1, (1,)), gym.make("Pendulum-v1").action_space:
        assert box.contains(np.array([0.3])) and not box.contains(np.array([3.0]))
    assert isinstance(gymnasium.spaces.Box(0, 1), gym.spaces.Box) and issubclass(gym.GoalEnv, gym.Env)
    for mistake in (
        lambda: PiecewiseScheduler([]),
        lambda: LinearDecayScheduler(1, 0),
        lambda: CSVLogger("a").log_dict({}),
    ):
        with pytest.raises(AssertionError):
            mistake()
