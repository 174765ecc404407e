"""The request bodies that the OpenAPI document shows, by title. The tests send every one."""

_GAMMA = {"name": "gamma", "params": {"shape": 2.43, "scale": 1}}
_WALK = {
    "target": _GAMMA,
    "proposal": {"kind": "gaussian", "scale": 3},
    "chains": 4,
    "draws": 1000,
    "seed": 1,
}
_RATE = {
    "variables": [{"name": "rate", "lower": 0}],
    "data": {"counts": [2, 4, 3, 0, 5]},
    "model": ["rate ~ gamma(2, rate=1)", "counts ~ poisson(rate)"],
}

_GROWTH = {
    "formula": "height ~ week + (1 | plant)",
    "data": {
        "plant": ["a", "a", "a", "b", "b", "b", "c", "c", "c", "d", "d", "d", "e", "e", "e"],
        "week": [1, 2, 3] * 5,
        "height": [4.1, 6.3, 7.7, 5.6, 7.1, 9.5, 3.2, 5.4, 6.9, 4.9, 6.5, 8.8, 6.1, 8.4, 9.9],
    },
}

JOBS: dict[str, object] = {
    "A named target and a random walk": _WALK,
    "A target alone": {"target": _GAMMA},
    "A written density": {"target": {"density": "exp(-x^4 + x^2)"}},
    "A model with a prediction": {"target": _RATE, "derived": {"next_count": "poisson_rng(rate)"}},
    "A regression formula": {"target": _GROWTH},
}

EXTENSIONS: dict[str, object] = {
    "More draws": {"draws": 1000},
    "To a precision": {"until": {"ess": 5000}},
}

BATCHES: dict[str, object] = {
    "Three step sizes": {
        "spec": _WALK,
        "variants": [{"proposal": {"scale": scale}} for scale in (0.3, 3, 30)],
    },
}

DESCRIPTIONS: dict[str, object] = {
    "A formula": {"target": {"formula": "y ~ x", "data": {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.7]}}},
}

LOG_DENSITIES: dict[str, object] = {
    "A named target": {"target": _GAMMA, "points": [[0.5], [2.0], [-1.0]]},
    "A model": {"target": _RATE, "points": [[2.5], [3.0]]},
}

TABLE = "dose,cured\n1.5,no\n2.0,yes\n3.5,yes\n"
