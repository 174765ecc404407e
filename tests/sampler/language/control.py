"""Random programs of loops, branches and calls. Each is also written as Python, which gives its meaning."""

import numpy as np
from scipy import special, stats

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.errors import SpecError
from tests.sampler.language.building import build

VARIABLES = [{"name": "a"}, {"name": "b"}, {"name": "v", "shape": [8]}]
DIMENSIONS = 10
DATA = {
    "y": np.array([0.3, -1.2, 2.1, 0.7, -0.4, 0.9, -0.8, 1.3]),
    "g": np.array([3, 0, 0, 2, 1, 3, 2, 2]),
    "n": np.array([2, 0, 3, 1, 3, 1, 2, 0]),
    "o": np.array([0, 1, 4, 4, 8]),
}
START = ["s = a", "t = 0.5", "u = 0.25", "p = 0", "A = v * 0.5", "C = y * 1", "B = ones([4, 8]) * b"]
END = "target += s + 2*t + 3*u + p + sum(A * y) + sum(C * v) + sum(sin(B + y) @ v * y[:4])"
PYTHON = {
    name: getattr(np, name) for name in ("sin", "cos", "tanh", "sqrt", "log", "exp", "sum", "cumsum", "mean")
}
PYTHON |= {
    "ones": np.ones,
    "zeros": np.zeros,
    "arange": np.arange,
    "where": np.where,
    "eye": np.eye,
    "outer": np.outer,
}
PYTHON |= {"logsumexp": special.logsumexp, "normal_logpdf": stats.norm.logpdf, "copied": lambda x: x * 1}
PYTHON |= {"logdet": lambda x: np.linalg.slogdet(x)[1], "sort": np.sort}


class Writer:
    """Loop indices stay within 0 to 3, and `p` within 0 to 4. A block is its head and then its statements."""

    def __init__(self, generator, indices=(), functions=(), exits=()):
        self.generator, self.indices, self.functions, self.exits = generator, indices, functions, exits

    def text(self, *forms):
        """One of the forms, with its holes filled. A capital in braces is filled alike wherever it stands."""
        form = forms[self.generator.integers(len(forms))]
        if "{I}" in form or "{R}" in form:
            form = form.replace("{I}", self.small).replace("{R}", self.run)
        return form.format(x=self)

    @property
    def small(self):
        return self.text(
            *self.indices * 4,
            *(f"g[{i}]" for i in self.indices),
            *(f"n[{i}]" for i in self.indices),
            "1",
            "3",
        )

    @property
    def place(self):
        forms = ["{x.small}", "{x.small} + 1", "{x.small} + {x.small}", "7 - {x.small}", "{x.small} + 2"]
        return self.text(*forms * 4, "p", "p + {x.small}", "2 * (a > 0) + {x.small}")

    @property
    def run(self):
        small = self.small
        return self.text(
            f"0:{small}",
            f"{small}:{small} + 2",
            f"o[{small}]:o[{small} + 1]",
            f"p:p + n[{small}]",
            f"{small}:",
            f"{small}:4 + 2 * (b > 0)",
            "2:5",
        )

    @property
    def leaf(self):
        forms = ["s", "t", "u", "a", "y[{x.place}]", "v[{x.place}]", "{x.small}", "C[{x.place}]"]
        return self.text(*forms, *["A[{x.place}]"] * 3, "B[{x.small}, {x.place}]", "B[{x.small}][{x.place}]")

    @property
    def number(self):
        calls = [f"{name}({{x.leaf}}, {{x.small}}, A)" for name in self.functions]
        ragged = [
            "sum(A[{R}] * y[{R}])",
            "sum(cumsum(v[{R}]))",
            "y[{R}][::-1] @ A[{R}]",
            "cumsum(v[:{I} + 1])[-1]",
            "v[{R}] @ sin(C[{R}])",
            "sum(v[g == {I}])",
        ]
        ragged += ["logsumexp(A[0:{I} + 1])", "mean(B[{x.small}, {I}:])", "sum(arange({I}) * v[:{I}])"]
        ragged += [
            "logdet(eye({I} + 1) + outer(v[:{I} + 1], v[:{I} + 1]))",
            "sum(normal_logpdf(y[{R}], sin(A[{R}]), 2))",
        ]
        plain = ["{x.leaf}", "sin({x.leaf} * {x.leaf})", "0.5 * {x.leaf} - cos({x.leaf})", "tanh({x.number})"]
        return self.text(*plain * 7, *ragged, *calls * 3, "sum(sin(A))", "sum(B[:, {x.place}])")

    @property
    def condition(self):
        forms = ["y[{x.place}] > 0", "{x.small} > 1", "{x.small} == {x.small}", "{x.leaf} > 0.123", "p < 2"]
        return self.text(*forms * 3, "{x.condition} and {x.condition}", "{x.condition} or not {x.condition}")

    def simple(self):
        forms = [
            "s = {x.number}",
            "t = {x.number}",
            "t += {x.number}",
            "u = u - {x.number}",
            "target += {x.number}",
        ]
        forms += [
            "A[{x.place}] = {x.number}",
            "A[{x.place}] += {x.number}",
            "B[{x.small}, {x.place}] = {x.number}",
        ]
        forms += ["C[{x.place}] = y[{x.place}] + sin(C[{x.place}])", "A[{I} + 1] = sin(A[{I}]) + {x.leaf}"]
        rare = [
            "A[{R}] = sin(v[{R}] * {x.leaf})",
            "B[{x.small}] = sin(A)",
            "A = sin(A + {x.leaf})",
            "C[{R}] = {x.leaf}",
        ]
        rare += ["B[:, {x.place}] = cos(A[:4])", "target += sin(A[{R}])", "A[g[{R}]] = y[{R}] * a", "C = A"]
        return self.text(*forms * 3, *rare)

    def statement(self, depth):
        kind = self.generator.integers(14) if depth else 13
        if kind < 3 and len(self.indices) < 4:
            name = "ijkl"[len(self.indices)] + "_" * len(self.functions)
            ends = self.text("4", "4", "1, 4", "3, -1, -1", "{x.small}", "{x.small}, 4", "2 + (b > 0)")
            return [f"for {name} in range({ends})", *self.inner(name).block(depth - 1)]
        if kind == 3 and len(self.indices) < 4:
            name = f"w{len(self.indices)}"
            head = self.text(f"{name} < {{x.small}}", f"{name} < 3 and ({{x.condition}})")
            return ["", f"{name} = 0", [f"while {head}", f"{name} += 1", *self.inner(name).block(depth - 1)]]
        if kind < 7:
            otherwise = [["else", *self.block(depth - 1)]] if kind == 6 else []
            return ["", [f"if {self.condition}", *self.block(depth - 1)], *otherwise]
        if kind == 7 and self.exits:
            return [f"if {self.condition}", self.text(*self.exits)]
        if kind == 8:
            small, leaf, place = self.small, self.leaf, self.place
            guarded = [
                [f"if p + n[{small}] <= 4", f"p += n[{small}]"],
                [f"if {leaf} > 0.1", f"t += tanh(log({leaf}))"],
            ]
            return [*guarded, [f"if {place} > 2", f"u += sin(A[{place} - 3])"]][self.generator.integers(3)]
        return self.simple()

    def inner(self, name):
        return Writer(
            self.generator, (*self.indices, name), self.functions, (*self.exits, "break", "continue")
        )

    def block(self, depth):
        return [self.statement(depth) for _ in range(self.generator.integers(1, 4))]


def _ours(statement):
    if isinstance(statement, str):
        return statement
    body = "\n".join(map(_ours, statement[1:]))
    return f"{statement[0]} {{\n{body}\n}}" if statement[0] else body


def _python(statement, indent=""):
    if isinstance(statement, str):
        left, sign, right = statement.partition(" = ")
        if statement.startswith("target"):
            return f"{indent}terms.append(sum({statement[10:]}))"
        return f"{indent}{left} = copied({right})" if sign else indent + statement
    head = [f"{indent}{statement[0]}:"] if statement[0] else []
    return "\n".join(head + [_python(each, indent + "  " * len(head)) for each in statement[1:]])


def generated(seed):
    generator = np.random.default_rng(seed)
    body = Writer(generator, ("m",), (), ("return {x.number}",)).block(2)
    function = ["def f(x, m, D)", *START, "s = x", "A = D", *body, "return tanh(s + t + u + A[m])"]
    writer = Writer(generator, functions=("f",) * int(generator.random() < 0.3))
    loop = ["for h in range(4)", *writer.inner("h").block(2), *writer.inner("h").block(1)]
    return ["", *[function] * len(writer.functions), *START, loop, *writer.block(1), END]


def program(statements):
    """The text of a model, and its log density as a function of a point."""
    code = compile(_python(statements), "program", "exec")

    def log_density(point):
        names = PYTHON | DATA | {"a": point[0], "b": point[1], "v": point[2:], "terms": []}
        exec(code, names)  # noqa: S102
        return sum(names["terms"])

    return _ours(statements), log_density


def agrees(seed, *, gradient=False):
    """Whether a program's log density is Python's. None if it is refused for a size that a variable sets."""
    text, log_density = program(generated(seed))
    try:
        target = build(model=text, data=DATA, variables=VARIABLES)
    except SpecError as error:
        if "known from the data" in str(error) or "Only data" in str(error):
            return None
        raise
    points, x = (
        np.random.default_rng(seed).normal(size=(5, DIMENSIONS)),
        graph.placeholder("x", (DIMENSIONS,)),
    )
    direction, points = points[0], points[1:]
    expected = np.array([log_density(point) for point in points])
    steps = [
        log_density(point + 1e-6 * direction) - log_density(point - 1e-6 * direction) for point in points
    ]
    # A few programs overflow, or are chaotic, so that Python's own rounding decides their values.
    nudged = np.array([log_density(point * (1 + 1e-13)) for point in points])
    sound = abs(nudged - expected) < 1e-9 * abs(expected)
    if not gradient:
        found = graph.evaluate({"value": target.log_density(x)}, {"x": points})
        return bool(np.isclose(found["value"], expected, 1e-8)[sound].all())
    value, slope = graph.value_and_gradient(target.log_density, x)
    found = Kernel({"value": value, "slope": slope @ direction}, 4)({"x": points})
    close = np.isclose(found["slope"], np.array(steps) / 2e-6, 1e-4, 1e-4 + 1e-8 * abs(expected))
    return bool((np.isclose(found["value"], expected, 1e-8) & close)[sound].all())
