"""The optimisers against Paddle's own, their learning rates, and the state of both."""

import copy
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.optimizer import lr as schedulers

from parlkit import engine, storage
from parlkit.engine import SGD, Adam, AdamW, RMSProp
from parlkit.engine.onednn import library as onednn
from parlkit.engine.paddle_optimizers import get_paddle_state, set_paddle_state
from parlkit.errors import MismatchError, RunError, UsageError

from support.engines import in_a_round
from support.runs import needs_onednn

X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
PAIRS = {
    "adam": (Adam, "Adam", {"epsilon": 1e-4}),
    "adamw": (AdamW, "AdamW", {"epsilon": 1e-4, "weight_decay": 0.5}),
    "sgd": (SGD, "SGD", {}),
    "momentum": (SGD, "Momentum", {"momentum": 0.8}),
    "rmsprop": (RMSProp, "RMSProp", {}),
    "centered rmsprop": (RMSProp, "RMSProp", {"rho": 0.9, "epsilon": 1e-3, "momentum": 0.5, "centered": True}),
}
SCHEDULERS = {
    "step": lambda: schedulers.StepDecay(0.05, 3, 0.5),
    "restarts": lambda: schedulers.CosineAnnealingWarmRestarts(0.05, 2, 2),
    "warm-up": lambda: schedulers.LinearWarmup(schedulers.CosineAnnealingDecay(0.05, 9), 3, 0.0, 0.05),
    "lambda": lambda: schedulers.LambdaDecay(0.05, lambda epoch: 0.9**epoch),
}


def network(seed=0, width=6):
    paddle.seed(seed)
    model = nn.Sequential(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, 2))
    model[0].bias.stop_gradient = True
    return model


def weights(model):
    return np.concatenate([parameter.numpy().reshape(-1) for parameter in model.parameters()])


def learner(optimizer, model=None, mode="eager"):
    model = model or network()
    return model, engine.Engine(mode).minimize(lambda x: model(x).square().mean(), model.parameters(), optimizer)


def paddle_steps(model, optimizer, count, scheduler=None):
    for _ in range(count):
        model(paddle.to_tensor(X)).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        if scheduler:
            scheduler.step()


def through_a_file(state):
    storage.save(Path("state"), state)
    return storage.load(Path("state"))


def rates(optimizer, count, after=lambda update: None):
    """The learning rates that plain SGD really uses."""
    weight, used = paddle.zeros([1]), []
    weight.stop_gradient = False
    optimizer.attach([weight])
    for update in range(count):
        weight.set_value(np.zeros(1, np.float32))
        optimizer.apply(np.array([-1], np.float32))
        used.append(weight.item())
        after(update)
    return used


@pytest.mark.parametrize("path", ["compiled", "eager", "device"])
@pytest.mark.parametrize("clip", [None, "norm", "value"])
@pytest.mark.parametrize("name", PAIRS)
def test_it_moves_weights_as_paddles_own_does_under_a_scheduler(name, clip, path, monkeypatch):
    if path == "device":
        monkeypatch.setattr("parlkit.engine.optim.optimizers.on_host", lambda _: False)
    kind, paddles, options = PAIRS[name]
    scheduler, theirs = schedulers.StepDecay(0.02, 2, 0.5), network()
    optimizer = kind(scheduler, **options, **({f"clip_{clip}": 0.05} if clip else {}))
    ours, step = learner(optimizer, mode="compiled" if path == "compiled" else "eager")
    clipper = clip and {"norm": nn.ClipGradByGlobalNorm, "value": nn.ClipGradByValue}[clip](0.05)
    reference = getattr(paddle.optimizer, paddles)(
        scheduler, parameters=theirs.parameters(), grad_clip=clipper, **options
    )
    for update in range(12):
        step(X)
        paddle_steps(theirs, reference, 1, update % 3 == 2 and scheduler)
    assert np.abs(weights(ours) - weights(network())).max() > 1e-3
    np.testing.assert_allclose(weights(ours), weights(theirs), atol=3e-6)


@pytest.mark.parametrize("name", PAIRS)
def test_it_resumes_and_copies_bit_for_bit(name):
    kind, _, options = PAIRS[name]
    model, step = learner(kind(0.01, **options))
    in_a_round(step, [X] * 3)
    second, resumed = learner(kind(0.01, **options), copy.deepcopy(model))
    resumed.optimizer.set_state(through_a_file(step.optimizer.get_state()))
    third, optimizer = copy.deepcopy((model, step.optimizer))
    for each in step, resumed, learner(optimizer, third)[1]:
        in_a_round(each, [X] * 3)
    assert weights(model).tolist() == weights(second).tolist() == weights(third).tolist()


@pytest.mark.parametrize("kind", [Adam, AdamW, RMSProp, SGD])
def test_it_refuses_the_state_of_another_kind_or_model_and_a_gradient_that_is_not_finite(kind):
    model, step = learner(kind())
    for other in {Adam, AdamW, RMSProp, SGD} - {kind}:
        with pytest.raises(MismatchError, match=f"saved optimiser is {other.__name__},"):
            step.optimizer.set_state(learner(other())[1].optimizer.get_state())
    with pytest.raises(MismatchError, match="Use the Model that it was saved with"):
        step.optimizer.set_state(learner(kind(), network(width=7))[1].optimizer.get_state())
    with pytest.raises(RunError, match="not finite"):
        step.optimizer.apply(np.full(weights(model).shape, np.nan, np.float32))
    assert (weights(model).tolist(), step.optimizer.updates) == (weights(network()).tolist(), 0)


def test_adams_state_has_the_released_form():
    assert list(learner(Adam())[1].optimizer.get_state()) == ["updates", "lr", "first", "second"]


@pytest.mark.parametrize(
    ("make", "setting"),
    [
        (lambda: SGD(momentum=1), "momentum"),
        (lambda: SGD(-1), "learning rate"),
        (lambda: RMSProp(rho=1.5), "rho"),
        (lambda: RMSProp(clip_norm=0), "clip_norm"),
        (lambda: AdamW(weight_decay=-1), "weight_decay"),
    ],
)
def test_a_setting_out_of_range_is_named(make, setting):
    with pytest.raises(UsageError, match=setting):
        make()


def test_a_driven_scheduler_advances_once_an_update_for_each_optimiser_that_shares_it():
    scheduler = schedulers.ExponentialDecay(1.0, 0.5)
    for optimizer in SGD(scheduler), SGD(scheduler):
        optimizer.drive_scheduler()
        assert (rates(optimizer, 3), optimizer.get_lr()) == ([1, 0.5, 0.25], 0.125)


def test_a_driven_scheduler_that_its_owner_steps_too_is_not_stepped_twice(capsys):
    optimizer = SGD(scheduler := schedulers.ExponentialDecay(1.0, 0.5))
    optimizer.drive_scheduler()
    assert rates(optimizer, 4, lambda _: scheduler.step()) == [1, 0.5, 0.25, 0.125]
    assert capsys.readouterr().err == ""


def test_an_owner_who_steps_a_driven_scheduler_late_takes_over_and_is_told(capsys):
    optimizer = SGD(scheduler := schedulers.ExponentialDecay(1.0, 0.5))
    optimizer.drive_scheduler()
    assert rates(optimizer, 5, lambda update: update == 2 and scheduler.step()) == [1, 0.5, 0.25, 0.5, 0.5]
    assert capsys.readouterr().err.count("For the 3 updates before") == 1


def test_a_scheduler_that_nobody_steps_is_reported_once(capsys, monkeypatch):
    monkeypatch.setattr("parlkit.engine.optim.learning_rate._PATIENCE", 3)
    assert rates(SGD(schedulers.ExponentialDecay(1.0, 0.5)), 6) == [1] * 6
    assert capsys.readouterr().err.count("Nothing has stepped the ExponentialDecay") == 1


def test_a_scheduler_that_needs_a_metric_is_left_to_its_owner():
    optimizer = SGD(scheduler := schedulers.ReduceOnPlateau(1.0, factor=0.5, patience=0))
    optimizer.drive_scheduler()
    assert rates(optimizer, 5, lambda update: update > 1 and scheduler.step(7.0)) == [1, 1, 1, 1, 0.5]


@pytest.mark.parametrize("driven", [False, True])
@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_scheduler_resumes_exactly(name, driven):
    def run(count, state=None):
        optimizer, scheduler = SGD(), SCHEDULERS[name]()
        step = learner(optimizer)[1]
        optimizer.set_lr(scheduler)
        if state:
            optimizer.set_state(through_a_file(state))
        if driven:
            optimizer.drive_scheduler()
        used = []
        for _ in range(count):
            used.append(optimizer.get_lr())
            step(X)
            if not driven:
                scheduler.step()
        return used, optimizer.get_state()

    (whole, _), (start, state) = run(12), run(5)
    assert start + run(7, state)[0] == whole
    assert len(set(whole)) > 3
    with pytest.raises(MismatchError, match="Give it one before you restore it"):
        learner(SGD())[1].optimizer.set_state(state)


PADDLES = "Adam AdamW Adamax Adagrad Adadelta RMSProp Momentum SGD Lamb NAdam RAdam"


@pytest.mark.parametrize("before", [0, 4])
@pytest.mark.parametrize("kind", [kind for kind in PADDLES.split() if hasattr(paddle.optimizer, kind)])
def test_paddles_own_optimiser_goes_on_bit_for_bit_in_another_model(kind, before):
    def build(seed):
        model, scheduler = network(seed), SCHEDULERS["restarts"]()
        groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "learning_rate": 0.5}]
        parameters = groups if kind == "AdamW" else model.parameters()
        return model, getattr(paddle.optimizer, kind)(learning_rate=scheduler, parameters=parameters), scheduler

    model, optimizer, scheduler = build(0)
    paddle_steps(model, optimizer, before, scheduler)
    state, saved = through_a_file(get_paddle_state(optimizer)), copy.deepcopy(model.state_dict())
    paddle_steps(model, optimizer, 4, scheduler)
    for own_steps in 0, 2:  # into a fresh optimiser, and into one that has moved on
        other, restored, its_scheduler = build(1)
        paddle_steps(other, restored, own_steps, its_scheduler)
        other.set_state_dict(saved)
        set_paddle_state(restored, state)
        paddle_steps(other, restored, 4, its_scheduler)
        assert weights(other).tolist() == weights(model).tolist()


def test_paddles_own_optimiser_keeps_a_learning_rate_set_by_hand_and_a_state_that_it_has_just_loaded():
    model = network()
    with paddle.utils.unique_name.guard():
        paddle_steps(model, first := paddle.optimizer.Adam(0.1, parameters=model.parameters()), 2)
    with paddle.utils.unique_name.guard():
        second = paddle.optimizer.Adam(0.1, parameters=model.parameters())
        second.set_state_dict(first.state_dict())
        np.testing.assert_equal(get_paddle_state(second), get_paddle_state(first))
    first.set_lr(0.25)
    set_paddle_state(second, get_paddle_state(first))
    assert second.get_lr() == 0.25


def test_paddles_own_optimiser_refuses_what_it_cant_go_on_from():
    def build(kind="Adam", lr=0.1, width=6):
        return getattr(paddle.optimizer, kind)(lr, parameters=network(width=width).parameters())

    scheduled = build(lr=SCHEDULERS["step"]())
    for other in build("SGD"), build(width=7), scheduled:
        with pytest.raises(MismatchError):
            set_paddle_state(other, get_paddle_state(build()))
    for state in get_paddle_state(scheduled), learner(Adam())[1].optimizer.get_state():
        with pytest.raises(MismatchError):
            set_paddle_state(build(), state)
    with pytest.raises(MismatchError):
        learner(Adam())[1].optimizer.set_state(get_paddle_state(build()))
    with pytest.raises(UsageError, match="can't save the state of LBFGS"):
        get_paddle_state(build("LBFGS"))


@needs_onednn
def test_onednn_has_an_off_switch(monkeypatch):
    monkeypatch.setenv("PARLKIT_ONEDNN", "0")
    monkeypatch.setattr(onednn, "Primitive", None)  # any use would fail, or be remarked on
    model = nn.Sequential(nn.Linear(4, 300), nn.Linear(300, 300))
    step = learner(Adam(), model, "compiled")[1]
    first, second = (step(np.tile(X, (40, 1))) for _ in range(2))
    assert second < first and not onednn.available()


def test_a_schedule_that_goes_below_zero_gets_one_warning(capsys):
    step = learner(SGD(lambda updates: 0.01 * (2 - updates)))[1]
    for _ in range(6):
        step(X)
    assert capsys.readouterr().err.count("The learning rate is -0.01 at update 3") == 1
