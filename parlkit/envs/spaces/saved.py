"""A space as plain data, and back."""

from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.envs.spaces.padding import Padded
from parlkit.errors import UsageError


def space_to_json(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "Box", "shape": list(map(int, space.shape)), "dtype": str(space.dtype), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), **_dtype(space)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist(), **_dtype(space)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(map(int, space.shape))}
    if isinstance(space, Padded):
        return {**space_to_json(space.source), "capacity": space.capacity, "edge_capacity": space.edges}
    if isinstance(space, spaces.Sequence):
        return {"type": "Sequence", "feature": space_to_json(space.feature_space), "stack": space.stack}
    if isinstance(space, spaces.Graph):
        edge = None if space.edge_space is None else space_to_json(space.edge_space)
        return {"type": "Graph", "node": space_to_json(space.node_space), "edge": edge}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_to_json(part) for part in space.spaces]}
    assert isinstance(space, spaces.Dict)
    return {"type": "Dict", "spaces": [[key, space_to_json(space[key])] for key in sorted(space.spaces, key=str)]}


def _dtype(space: spaces.Space[Any]) -> dict[str, Any]:
    return {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}


def _bound(bound: np.ndarray) -> Any:
    """One value if all are the same, else a flat list. JSON has no infinity, so that is a string."""
    flat = bound.reshape(-1)
    values = [
        value if abs(value) != np.inf else str(value)
        for value in flat[: 1 if (flat == flat[0]).all() else None].tolist()
    ]
    return values[0] if len(values) == 1 else values


def space_from_json(content: dict[str, Any]) -> spaces.Space[Any]:
    own = {"dtype": np.dtype(content["dtype"]).type} if "dtype" in content else {}
    match content["type"]:
        case "Box":
            dtype, shape = own["dtype"], content["shape"]
            low, high = (np.resize(np.array(content[side], object).astype(dtype), shape) for side in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype)
        case "Discrete":
            return spaces.Discrete(content["n"], start=content["start"], **own)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(content["nvec"], start=content["start"], **own)
        case "MultiBinary":
            return spaces.MultiBinary(content["shape"] if len(content["shape"]) != 1 else content["shape"][0])
        case "Sequence":
            return Padded(
                spaces.Sequence(space_from_json(content["feature"]), stack=content["stack"]), content["capacity"]
            )
        case "Graph":
            node, edge = (content[part] and space_from_json(content[part]) for part in ("node", "edge"))
            return Padded(spaces.Graph(node, edge), content["capacity"], content["edge_capacity"])
        case "Tuple":
            return spaces.Tuple([space_from_json(part) for part in content["spaces"]])
        case "Dict":
            return spaces.Dict({key: space_from_json(part) for key, part in content["spaces"]})
    raise UsageError(f"The saved space type {content['type']!r} is unknown. Upgrade parlkit to open it.")
