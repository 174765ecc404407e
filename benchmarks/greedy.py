"""Requests of under 1 MB that could take gigabytes to check, by name, as a path and a body."""

from benchmarks import heavy

NORMAL = {"name": "normal"}


def written(model, shape=(), **fields):
    return "/v1/jobs", {"target": {"variables": [{"name": "x", "shape": shape}], "model": model}, **fields}


def stan(program, **fields):
    return "/v1/jobs", {"target": {"stan": program}, **fields}


def with_x(block):
    return stan(f"{block} parameters {{ real x; }} model {{ x ~ normal(0, 1); }}")


def requests():
    standard = "x ~ normal(0, 1)"
    levels = {
        name: [f"k{n % count}" for n in range(15_000)]
        for name, count in zip("abcd", (23, 29, 31, 7000), strict=True)
    }
    levels["y"] = [n % 7 for n in range(15_000)]
    doublings = "".join(f"a{n + 1} = concatenate(sin(a{n}), a{n}); " for n in range(24))
    functions = "real f0(real x) { return sin(x); }" + "".join(
        f"real f{n + 1}(real x) {{ return f{n}(x) * f{n}(x + {n}.5); }}" for n in range(30)
    )
    return {
        "wide batch": (
            "/v1/batches",
            {"spec": {"target": NORMAL, "derived": {"a": "x * ones(99000)"}}, "variants": [{}] * 400},
        ),
        "batch of wide models": (
            "/v1/batches",
            {
                "spec": {"target": NORMAL},
                "variants": [{"derived": {f"a{n}": "x * ones(99000)"}} for n in range(60)],
            },
        ),
        "many chains": written(standard, [700], chains=65_536),
        "many chains, one start": written(standard, [700], chains=65_536, start=0),
        "many chains, no start": written("x ~ uniform(5000, 5001)", [700], chains=65_536),
        "many chains, written proposal": written(
            standard, [700], chains=65_536, proposal={"kind": "gaussian", "scale": 0.1}
        ),
        "many chains and rows": written("arange(1000) ~ normal(sin(x * arange(1000)), 1)", chains=65_536),
        "arange": written("x ~ normal(sum(sin(x * arange(45000000))), 1)"),
        "folded arange": written("x ~ normal(sum(sin(cos(arange(45000000)))), 1)"),
        "many aranges": written("\n".join(f"sin(arange({4_000_000 + n})) ~ normal(x, 1)" for n in range(99))),
        "ones": written("ones(45000000) ~ normal(x, 1)"),
        "eye": written("x ~ multivariate_normal(0 * x, eye(7000))", [7000]),
        "cumulative sum": written("x ~ normal(sum(cumsum(sin(x * ones(40000000)))), 1)"),
        "outer product": written("x ~ normal(sum(sin(reshape(x, [7000, 1]) * x)), 1)", [7000]),
        "most dimensions": written(standard, [20_000]),
        "too many dimensions": written(standard, [45_000_000]),
        "too many columns": written(standard, derived={"a": "x * ones(45000000)"}),
        "wide hmc": written(standard, [20_000], proposal={"kind": "hmc"}),
        "wide dram": written(standard, [20_000], proposal={"kind": "dram"}),
        "wide tempering": written(standard, [20_000], chains=2000, tempering={"temperatures": 64}),
        "wide custom": written(
            standard,
            [20_000],
            proposal={"kind": "custom", "draw": "normal_rng(current, 1)", "symmetric": True},
        ),
        "wide independence": written(standard, [20_000], proposal={"kind": "distribution", "name": "normal"}),
        "doubling array": written(f"a0 = [x, 1]; {doublings} x ~ normal(sum(a24), 1)"),
        "Gaussian process": ("/v1/jobs", heavy.gaussian_process(1500)),
        "larger Gaussian process": ("/v1/jobs", heavy.gaussian_process(7000)),
        "loops of slices": written(
            "for i in range(1, 4000) { x ~ normal(sum(sin(arange(4000)[:i] * x)), 1) }"
        ),
        "many times": written("ode y = 1 from t = 0 at arange(9e6) { y' = -x * y }\nx ~ normal(y[0], 1)"),
        "many weights": ("/v1/jobs", {"target": {"name": "binomial", "params": {"n": 10**9, "p": 0.5}}}),
        "many interactions": ("/v1/jobs", {"target": {"formula": "y ~ a * b * c", "data": levels}}),
        "many levels": ("/v1/jobs", {"target": {"formula": "y ~ d", "data": levels}}),
        "nested lists": ("/v1/jobs", {"target": NORMAL, "start": [{}] * 200_000}),
        "scalars": ("/v1/jobs", heavy.scalars()),
        "log densities": (
            "/v1/log-density",
            {"target": {"log_density": "sum(sin(cumsum(x * ones(20000000))))"}, "points": [[1.0]] * 50},
        ),
        "Stan: a large array": with_x("transformed data { vector[45000000] v = rep_vector(1, 45000000); }"),
        "Stan: an unset matrix": with_x("transformed data { matrix[7000, 7000] m; m[1, 1] = 2; }"),
        "Stan: a filled array": with_x(
            "transformed data { array[20000000] real v; for (i in 1:20000000) v[i] = sin(i); }"
        ),
        "Stan: a recurrence": with_x(
            "transformed data { vector[3000000] v; v[1] = 1; for (i in 2:3000000) v[i] = sin(v[i %/% 2]); }"
        ),
        "Stan: a filled matrix": stan(
            "parameters { real x; } model { matrix[2000, 2000] m; "
            "for (i in 1:2000) for (j in 1:2000) m[i, j] = sin(x * i + j); x ~ normal(sum(m), 1); }"
        ),
        "Stan: a large covariance": stan("parameters { cov_matrix[5000] s; } model { }"),
        "Stan: a correlation": stan("parameters { corr_matrix[140] s; } model { s ~ lkj_corr(2); }"),
        "Stan: generated": stan(
            "parameters { real x; } model { x ~ normal(0, 1); } "
            "generated quantities { matrix[7000, 7000] m = rep_matrix(x, 7000, 7000); }"
        ),
        "Stan: doubling calls": stan(
            f"functions {{ {functions} }} parameters {{ real x; }} model {{ x ~ normal(f30(x), 1); }}"
        ),
    }
