"""The Python state that programs read, and the ways in which it changes between calls, as templates of source code."""

from typing import NamedTuple


class Container(NamedTuple):
    """`{v}` is what it holds, and `{c}` is the container."""

    make: str
    read: str
    write: str | None = None  # None: it can only be replaced
    needs: str = ""  # a definition, at the top of the program


_SLOTS = "@dataclasses.dataclass(slots=True)\nclass Slots:\n    w: object"
_FROZEN = "@dataclasses.dataclass(frozen=True)\nclass Frozen:\n    w: object"
_PROPERTY = """class Property:
    def __init__(self, w):
        self.__w = w
    @property
    def w(self):
        return self.__w
    def set(self, w):
        self.__w = w"""
_ATTRIBUTES = """class AttrDict(dict):
    __setattr__ = dict.__setitem__
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]"""
_CLOSURE = """def cell(w):
    def get():
        return w
    def put(new):
        nonlocal w
        w = new
    return get, put"""
_CALLABLE = (
    "class Callable:\n    def __init__(self, w):\n        self.w = w\n    def __call__(self):\n        return self.w"
)
_DERIVED = """class Base:
    def get(self):
        return self.__dict__['w']
class Derived(Base):
    def __init__(self, w):
        self.w = w
    def get(self):
        return super().get()
    def __iter__(self):
        yield self.w"""
_GIVEN = "def given(holder, w):\n    holder.w = w\n    return holder"
_SET = "{c}.w = {v}"

CONTAINERS = [
    Container("{{'w': {v}}}", "{c}['w']", "{c}['w'] = {v}"),
    Container("{{'w': {v}}}", "{c}.get('new', {c}['w'])", "{c}['new'] = {v}"),
    Container("{{'w': {v}}}", "[*{c}.values()][0]", "{c}.update(w={v})"),
    Container("{{'w': {v}}}", "(lambda w: w)(**{c})", "{c}['w'] = {v}"),
    Container("collections.OrderedDict(w={v})", "{c}['w']", "{c}['w'] = {v}"),
    Container("collections.defaultdict(float, w={v})", "{c}['w']", "{c}['w'] = {v}"),
    Container("collections.ChainMap({{}}, {{'w': {v}}})", "{c}['w']", "{c}['w'] = {v}"),
    Container("collections.UserDict(w={v})", "{c}['w']", "{c}['w'] = {v}"),
    Container("types.MappingProxyType({{'w': {v}}})", "{c}['w']"),
    Container("[{v}]", "{c}[0]", "{c}[0] = {v}"),
    Container("[{v}]", "{c}[-1]", "{c}.append({v})"),
    Container("[None] * 300 + [{v}]", "{c}[300]", "{c}[300] = {v}"),
    Container("collections.deque([{v}], 2)", "{c}[-1]", "{c}.append({v})"),
    Container("({v},)", "{c}[0]"),
    Container("Pair({v}, 0)", "{c}.w", None, "Pair = collections.namedtuple('Pair', 'w other')"),
    Container("types.SimpleNamespace(w={v})", "{c}.w", _SET),
    Container("types.SimpleNamespace(w={v})", "getattr({c}, 'w')", _SET),
    Container("types.SimpleNamespace(w={v})", "getattr({c}, 'new', {c}.w)", "{c}.new = {v}"),
    Container("types.SimpleNamespace(w={v})", "operator.attrgetter('w')({c})", _SET),
    Container("argparse.Namespace(w={v})", "vars({c})['w']", _SET),
    Container("Slots({v})", "{c}.w", _SET, _SLOTS),
    Container("Frozen({v})", "{c}.w", None, _FROZEN),
    Container("Property({v})", "{c}.w", "{c}.set({v})", _PROPERTY),
    Container("AttrDict(w={v})", "{c}.w", _SET, _ATTRIBUTES),
    Container("Callable({v})", "{c}()", _SET, _CALLABLE),
    Container("Callable({v}).__call__", "{c}()", "{c}.__self__.w = {v}", _CALLABLE),
    Container("cell({v})", "{c}[0]()", "{c}[1]({v})", _CLOSURE),
    Container("functools.partial(lambda w: w, w={v})", "{c}()", "{c}.keywords['w'] = {v}"),
    Container("(lambda w={v}: w)", "{c}()"),
    Container("type('Config', (), {{'w': [{v}]}})", "{c}.w[0]", "{c}.w = [{v}]"),
    Container("type('Config', (), {{'w': [{v}]}})()", "{c}.w[0]", "type({c}).w = [{v}]"),
    Container("given(types.ModuleType('config'), {v})", "{c}.w", _SET, _GIVEN),
    Container("np.array([None, {{'w': {v}}}])", "{c}[1]['w']", "{c}[1] = {{'w': {v}}}"),
    Container("{{'w': {v}}}.values()", "next(iter({c}))"),
    Container("{{'w': {v}}}.get", "{c}('w')", "{c}.__self__['w'] = {v}"),
    Container("{{'w': {v}}}", "copy.copy({c})['w']", "{c}['w'] = {v}"),
    Container("{{'a': {v}}}", "{c}[max({c})]", "{c}[max({c}) + 'a'] = {v}"),
    Container("Slots({v})", "dataclasses.replace({c}).w", _SET, _SLOTS),
    Container("Derived({v})", "{c}.get()", _SET, _DERIVED),
    Container("Derived({v})", "next(iter({c}))", _SET, _DERIVED),
    Container("given(lambda: None, {v})", "{c}.w", _SET, _GIVEN),
]
_SCHEDULER = "paddle.optimizer.lr.ExponentialDecay({v}, 0.5)"
# These hold a number only.
NUMBERS = [
    Container("np.array([0, {v}])", "float({c}[1])", "{c}[1] = {v}"),
    Container("np.full(24, {v}, 'float32')", "paddle.to_tensor({c})", "{c}[::2] = {v}"),
    Container("np.full(5000, {v})", "{c}[4321].item()", "{c}[4321] = {v}"),
    Container("np.float64({v})", "float({c})"),
    Container("array.array('d', [{v}])", "{c}[0]", "{c}[0] = {v}"),
    Container("{{{v}}}", "sum({c})", "{c}.add({v} / 4)"),
    Container("np.array([[0, {v}], [0, 0]]).T[1]", "float({c}.sum())", "{c}.base[0, 1] = {v}"),
    Container("[{v}]", "(sum({c}) / len({c}))", "{c}.append({v} / 2)"),
    Container("types.SimpleNamespace(w={v})", "float('{{0.w}}'.format({c}))", _SET),
    Container("bytearray([int(8 * {v})])", "({c}[0] / 8)", "{c}[0] = int(8 * {v})"),
    Container("str({v})", "float({c})"),
    Container("fractions.Fraction({v})", "float({c})"),
    Container(_SCHEDULER, "{c}.get_lr()", "{c}.step()"),
    Container(_SCHEDULER, "{c}()", "{c}.step()"),
    Container("parlkit.schedules.Linear({v}, 0, 10)", "{c}(3)"),
    Container("paddle.to_tensor({v})", "{c}.item()", "{c}.set_value(np.array({v}, 'float32'))"),
    Container("paddle.to_tensor({v})", "float({c})", "{c}.fill_({v})"),
    Container("paddle.to_tensor([{v}])", "(0.5 if {c} > 0.9 else 1.5)", "{c}.scale_(-1.0)"),
    Container("paddle.to_tensor([{v}])", "float({c}.numpy()[0])", "{c}[0] = {v}"),
]


class Leaf(NamedTuple):
    """What is held in the end. `{c}` is the value, and `{x}` the tensor that it acts on."""

    values: list[str]
    uses: list[str]
    changes: tuple[str, ...] = ()  # in place


NUMBER = Leaf(["0.25", "0.5", "0.75", "1.0", "1.001", "1.25", "1.5"], ["({x} * {c})", "({x} + {c})", "({c} - {x})"])
_TENSOR_USES = [
    *(
        "(1 - {c})",
        "(2 * {c})",
        "(1 / (1 + {c} * {c}))",
        "{c}[0]",
        "{c}[None]",
        "({c} == 1).astype('float32')",
        "(-{c})",
    ),
    *("{c}.detach()", "{c}.clone()", "{c}.tanh()", "({c} ** 2).tanh()", "{c}.mean()", "{c}.reshape([1, -1])", "{c}"),
    *("{c}[::-1]", "abs({c})", "({c} @ {c} / 24)", "({c} % 2)", "{c}[index][:, None]", "paddle.to_tensor({c})"),
    *("{c}.astype('int64').astype('float32')", "({c} / {c}.shape[0])", "paddle.where({c} > 0.5, {c}, -{c})"),
]
TENSOR = Leaf(
    [
        "paddle.ones([24])",
        "paddle.linspace(0.1, 1.5, 24)",
        "paddle.arange(24.0).cos()",
        "paddle.full([24], 0.5)",
        "paddle.zeros([24])",
        "paddle.to_tensor([1.0, -1.0] * 12)",
        "paddle.to_tensor(np.linspace(2, 0, 24, dtype='float32'))",
        "paddle.to_tensor([0.8] * 24, stop_gradient=False).detach()",
        "paddle.eye(24)[3]",
        "paddle.ones([24, 2]).cumsum(1)[:, 1]",
    ],
    [f"({{x}} * {use})" for use in _TENSOR_USES] + [f"({use} + {{x}})" for use in _TENSOR_USES],
    (
        "{c}.set_value(np.linspace(1, 0.2, 24, dtype='float32'))",
        "{c}.add_(paddle.full([24], 0.25))",
        "{c}[3] = 2.0",
        "paddle.assign({c} * 0.5, {c})",
        "{c}.copy_(paddle.full([24], 0.7), True)",
    ),
)
LEAVES = [
    *[NUMBER] * 4,
    *[TENSOR] * 4,
    Leaf(["True", "False"], ["({x}.tanh() if {c} else {x})"]),
    Leaf(["None", "0.5", "0"], ["({x} if {c} is None else {x}.clip(max=float({c})))"]),
    Leaf(["'relu'", "'tanh'", "'elu'"], ["getattr(F, {c})({x})"]),
    Leaf(["F.relu", "paddle.sin", "(lambda x: x * 0.5)", "(lambda x: x + 0.5)", "nn.Tanh()"], ["{c}({x})"]),
    Leaf(["1", "2", "5"], ["{x}.roll({c}, 1)", "({x} - {x}[:, :{c}].mean(1, keepdim=True))"]),
    Leaf(["signal.SIGINT", "signal.SIGTERM"], ["({x} * 0.5 if {c} is signal.SIGINT else {x})"]),
]
# State that is not held by the program: (how it is set to `{v}`, how it is read).
AMBIENT = [
    ("os.environ['FUZZ_{n}'] = str({v})", "float(os.environ['FUZZ_{n}'])"),
    ("local.w{n} = {v}", "local.w{n}"),
    ("variable.set({v})", "variable.get()"),
    ("globals()['hidden{n}'] = {v}", "globals()['hidden{n}']"),
    ("math.fuzz{n} = {v}", "math.fuzz{n}"),
    ("Net.scale{n} = lambda self: {v}", "model.scale{n}()"),
]
# Statements in `forward` that update a buffer of 24 numbers, `{c}`.
BUFFER_UPDATES = [
    "{c}.add_(paddle.full([24], 0.05))",
    "{c}.set_value(0.9 * {c} + 0.1 * h.detach().mean(0))",
    "paddle.assign(0.9 * {c} + 0.1 * h.detach().mean(0), {c})",
    "with paddle.no_grad():\n    {c}[:] = paddle.maximum({c}, h.max(0).tanh())",
    "with paddle.no_grad():\n    {c}.scale_(0.9).add_(h.mean(0) * 0.1)",
    "{c} = 0.9 * {c} + 0.1 * h.detach().mean(0)",
    "if self.training:\n    {c} += 0.05",
    "{c}.copy_(h.detach()[0].tanh(), True)",
]
# Changes to the model between calls.
MODEL_CHANGES = [
    "model.eval()",
    "model.eval() if model.training else model.train()",
    "model.first.weight.stop_gradient = not model.first.weight.stop_gradient",
    "model.first.bias.set_value(np.zeros(24, 'float32'))",
    "model.set_weights({name: 0.9 * weight for name, weight in model.get_weights().items()})",
    "model.sync_weights_to(learner.target, 0.5)",
    "learner.target = frozen(model)",
    "model.first.register_forward_post_hook(lambda layer, inputs, out: out * 0.5)",
    "model.first.forward = lambda x: F.linear(x, model.first.weight).tanh()",
    "model.squash = nn.Sigmoid()",
    "model.squash._negative_slope = 0.5",
    "model.last.bias = model.create_parameter([24], default_initializer=nn.initializer.Constant(0.1))",
    "model.last.weight = model.first.weight",
    "model.first.bias.data = paddle.full([24], 0.1)",
    "model.set_state_dict(learner.target.state_dict())",
    "model.squash = nn.Sequential(model.squash, nn.Tanh())",
    "globals()['flat'] = lambda x: x.flatten(1) * 0.5",
    "Net.finish = lambda self, h: h * 0.5",
]
