"""Random programs, each with its meaning worked out in plain NumPy as it is written."""

import numpy as np
from scipy import special, stats

N = 5
VARIABLES = [{"name": "a"}, {"name": "b"}, {"name": "v", "shape": [N]}]
DIMENSIONS = 2 + N
DATA = {
    "y": np.array([0.3, -1.2, 2.1, 0.7, -0.4]),
    "g": np.array([4, 0, 0, 2, 1]),
    "M": np.cos(np.arange(N * N).reshape(N, N) ** 2.0) + 3 * np.eye(N),
}

# A form is its text, the kinds of its operands (s scalar, v vector, x the form's own kind) and its meaning.
ELEMENTWISE = [
    ("({} + {})", "xx", np.add),
    ("({} - {})", "sx", np.subtract),
    ("({} - {} + {})", "xsx", lambda p, q, r: p - q + r),
    ("({} * {})", "xx", np.multiply),
    ("({} * {} / (2 + sin({})))", "sxx", lambda p, q, r: p * q / (2 + np.sin(r))),
    ("({} / -exp(cos({})))", "xs", lambda p, q: p / -np.exp(np.cos(q))),
    ("(-{}^2)", "x", lambda p: -(p**2)),
    ("({}**3)", "x", lambda p: p**3),
    ("(abs({})^(1.5 + tanh({})))", "xx", lambda p, q: abs(p) ** (1.5 + np.tanh(q))),
    ("exp(-abs({}))", "x", lambda p: np.exp(-abs(p))),
    ("exp(atan({}))", "x", lambda p: np.exp(np.arctan(p))),
    ("sqrt(1 + {}^2)", "x", lambda p: np.sqrt(1 + p**2)),
    ("log(2 + exp(sin({})))", "x", lambda p: np.log(2 + np.exp(np.sin(p)))),
    ("log1p(abs({}))", "x", lambda p: np.log1p(abs(p))),
    ("expm1(erf({}))", "x", lambda p: np.expm1(special.erf(p))),
    ("lgamma(0.3 + abs({}))", "x", lambda p: special.gammaln(0.3 + abs(p))),
    ("inv_logit({})", "x", special.expit),
    ("softplus({})", "x", lambda p: np.logaddexp(0, p)),
    ("logaddexp({}, {})", "xs", np.logaddexp),
    ("maximum({}, {})", "xx", np.maximum),
    ("minimum({}, {})", "sx", np.minimum),
    ("where({} > 0.123, {}, {})", "xsx", lambda p, q, r: np.where(p > 0.123, q, r)),
    ("((-0.321 < {} <= 0.789) * {})", "xx", lambda p, q: ((p > -0.321) & (p <= 0.789)) * q),
    ("({} > 0.456 or not {} < 0.654)", "xs", lambda p, q: 1.0 * ((p > 0.456) | (q >= 0.654))),
    ("normal_pdf({}, {}, 3)", "xs", lambda p, q: stats.norm.pdf(p, q, 3)),
    ("cauchy_logpdf({}, scale=2)", "x", lambda p: stats.cauchy.logpdf(p, 0, 2)),
    ("normal_cdf({}, 1, 2)", "x", lambda p: special.ndtr((p - 1) / 2)),
]
FORMS = {
    "s": [
        *ELEMENTWISE,
        ("sum({})", "v", np.sum),
        ("prod({})", "v", np.prod),
        ("mean({})", "v", np.mean),
        ("max({})", "v", np.max),
        ("min({})", "v", np.min),
        ("logsumexp({})", "v", special.logsumexp),
        ("{}[3]", "v", lambda p: p[3]),
        ("{}[-1]", "v", lambda p: p[-1]),
        ("sum({}[1:4])", "v", lambda p: p[1:4].sum()),
        ("({} @ {})", "vv", np.dot),
        ("logdet(eye(5) + diag({}^2))", "v", lambda p: np.log1p(p**2).sum()),
    ],
    "v": [
        *ELEMENTWISE,
        ("{}[g]", "v", lambda p: p[DATA["g"]]),
        ("{}[::-1]", "v", lambda p: p[::-1]),
        ("cumsum({})", "v", np.cumsum),
        ("(M @ {})", "v", lambda p: DATA["M"] @ p),
        ("({} @ transpose(M))", "v", lambda p: p @ DATA["M"].T),
        ("solve(M, {})", "v", lambda p: np.linalg.solve(DATA["M"], p)),
        ("sum(outer({}, {}), axis=0)", "vv", lambda p, q: p.sum() * q),
        ("({}[:, None] * M)[:, 2]", "v", lambda p: p * DATA["M"][:, 2]),
        ("[{}, 1, 0.5, {}, -2]", "ss", lambda p, q: np.array([p, 1, 0.5, q, -2])),
    ],
}
LEAVES = {
    "s": [
        ("a", lambda e: e["a"]),
        ("b", lambda e: e["b"]),
        ("1.5", lambda e: 1.5),
        ("y[1]", lambda e: e["y"][1]),
    ],
    "v": [("v", lambda e: e["v"]), ("v", lambda e: e["v"]), ("y", lambda e: e["y"])],
}
IN_LOOP = {
    "s": [
        ("i", lambda e: float(e["i"])),
        ("y[i]", lambda e: e["y"][e["i"]]),
        ("v[g[i]]", lambda e: e["v"][e["g"][e["i"]]]),
        ("M[i, i - 1]", lambda e: e["M"][e["i"], e["i"] - 1]),
        ("sum(v[i - 1:i + 1])", lambda e: e["v"][e["i"] - 1 : e["i"] + 1].sum()),
        ("(v * i)[i]", lambda e: e["v"][e["i"]] * e["i"]),
    ],
    "v": [("M[i]", lambda e: e["M"][e["i"]]), ("M[:, i]", lambda e: e["M"][:, e["i"]])],
}
CARRIED = {"s": [("c", lambda e: e["c"])] * 3, "v": []}


def expression(generator, kind, depth, *more_leaves):
    """Text, and its value as a function of the names."""
    if not depth:
        leaves = [leaf for group in (LEAVES, *more_leaves) for leaf in group[kind]]
        return leaves[generator.integers(len(leaves))]
    text, kinds, meaning = FORMS[kind][generator.integers(len(FORMS[kind]))]
    operands = [
        expression(
            generator, each.replace("x", kind), generator.integers(max(depth - 2, 0), depth), *more_leaves
        )
        for each in kinds
    ]
    return text.format(*(each[0] for each in operands)), lambda e: meaning(*(each[1](e) for each in operands))


def model(generator):
    """A model with a loop, whose iterations may or may not depend on each other, and its log density."""
    recurs = generator.random() < 0.5
    leaves = (IN_LOOP, CARRIED) if recurs else (IN_LOOP,)
    first, location = expression(generator, "s", 1), expression(generator, "s", 2, *leaves)
    term, update = expression(generator, "v", 2, *leaves), expression(generator, "s", 1, *leaves)
    lines = [
        f"c = {first[0]}",
        "for i in range(1, len(y)) {",
        f"  m = {location[0]}; y[i] ~ student_t(4, m, 2)",
        f"  target += {term[0]}",
        f"  c = tanh({update[0]})" if recurs else f"  c = c - {update[0]}",
        "}",
        "target += c + 2*m",
    ]

    def log_density(names):
        e, total = names | {"c": first[1](names)}, 0.0
        for e["i"] in range(1, N):
            m = location[1](e)
            total += stats.t.logpdf(e["y"][e["i"]], 4, m, 2) + np.sum(term[1](e))
            e["c"] = np.tanh(update[1](e)) if recurs else e["c"] - update[1](e)
        return total + e["c"] + 2 * m

    return lines, log_density


def names_at(point):
    return DATA | {"a": point[0], "b": point[1], "v": point[2:]}
