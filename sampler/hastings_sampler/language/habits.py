"""What people type out of habit from R, MATLAB, Stan and Python, and what to write here."""

import re

from hastings_sampler.distributions import DISTRIBUTIONS
from hastings_sampler.language.source import LanguageError, Source, Span

LOOP_FORM = "A loop is `for i in range(0, n) { ... }`, with `{` on the same line. It leaves out n."
UNFINISHED = (
    "This ends too soon. A model's statement is `name = ...`, `x ~ normal(...)`, `target += ...`, "
    "`require ...`, `if`, `for`, `while`, `def` or `ode`, and goes on to the next line only inside brackets."
)
ONE_EXPRESSION = 'This field takes one expression. Statements go in a "model", and `==` compares.'
FROM_ZERO = "Indices start at 0."

# Tried in order on a line that failed to parse. The caret goes under the group `at`, or else the whole match.
_PATTERNS = {
    r"(?<![\w.])(np|numpy|math|scipy|jnp|jax|torch|stats|sp|pm)\.": "Functions have no prefix: drop `{0}`.",
    r"\.(\^|\*|/)": "Operators are elementwise already: drop the dot from `{0}`. `@` multiplies matrices.",
    r"%\*%": "The matrix product is `@`.",
    r"%|//|/\*": "A comment starts with `#`. For division, write `floor(a / b)` or `a - b * floor(a / b)`.",
    r"(^|[;{])[\w\[\], ]+(?P<at><-)": "Assign with `=`, not `<-`.",
    r"\b(data|parameters|model|quantities)\s*\{": (
        'There are no blocks: declare variables in "variables", give "data", and write only statements here.'
    ),
    r"^\s*(?P<at>real|int|vector|matrix|simplex|array)\b\s*[<\[\w]": 'Declare variables in "variables".',
    r"\)\s*(?P<at>T\[)[^,]*$": "Truncation is `T[lower, upper]`, and either may be left out: `T[0, ]`.",
    r"\[[^\[\]]*\b(?P<at>for)\b": "There are no comprehensions. Arithmetic works on arrays, as in `2 * x`.",
    r"(^\s*|\} *)(?P<at>elif\b|(if|else|while|def)\b(?=[^{]*$))": (
        "Write `if a { ... } else if b { ... } else { ... }`, `while a { ... }` or `def f(x) { ... }`, "
        "with each `{` on the line of its word."
    ),
    r"\b(if|else)\b[^{]*$|\?": "To choose between values, write `where(condition, a, b)`.",
    r"\bfor\s*\(|\bfor \w+ *=|\bfor\b[^{]*$|\bin +\w+ *:|^\s*(end|\{)\s*$": LOOP_FORM,
    r"\bode\b": "An ODE is `ode u = u0, v = v0 from t = 0 at times { u' = ...; v' = ... }`.",
    r"\bfunction\s*\(|^\s*@\(|\blambda \w+ *:|\bimport ": (
        "Write only the formula: `-x^2 / 2`. A model may define a function: `def f(x) { return -x^2 / 2 }`."
    ),
    r"_l[pm][dm]f\([^|]*(?P<at>\|)": "Separate arguments with commas, as in `normal_logpdf(y, mu, sigma)`.",
    r"&+": "Write `and`, not `{0}`.",
    r"\|+": "Write `or`, not `{0}`. An absolute value is `abs(x)`.",
    r"~=|<>": "Not equal is `!=`.",
    r"!(?!=)": "Write `not`. For a factorial, log(n!) is `lgamma(n + 1)`.",
    r"[-*/]=": "There is no `{0}`. Write `target += -...`, or `a = a * b`.",
    r"(?<=[\w)\]])('(?!\s*=)|\.T\b)": "Write `transpose(A)`.",
    r"(?<![\w.])[0-9]+\.?[0-9]*(?![eE][-+]?[0-9])([^\W\d]|\()|\)\(": "A product needs `*`, as in `2*x`.",
    r"[^\W\d]\w*(?P<at>\.[^\W\d]\w*|\$)": "A name has only letters, digits and `_`. There are no attributes.",
    r"[\u2018\u2019\u201c\u201d]": 'Text goes between straight quotes, as in `"Leeds"`.',
    r"\"|'(?!\s*=)": 'Text goes between two quotes on one line, as in `city == "Leeds"`.',
    r"[\u2212\u2013\u00d7\u00b7\u00f7\u2264\u2265]": "Type `-`, `*`, `/`, `<=` or `>=` in place of `{0}`.",
}
_NEAR = 200


def in_line(source: Source, fault: Span) -> LanguageError | None:
    """The habit, if any, that shows in the line around a syntax error."""
    line = source.line_of(fault)
    start = max(line.start, fault.start - _NEAR)
    text = source.text[start : min(line.end, fault.start + _NEAR)]
    text = re.sub(r'"[^"]*"', lambda quoted: "_" * len(quoted[0]), text).partition("#")[0]
    for pattern, advice in _PATTERNS.items():
        if match := re.search(pattern, text):
            group: str | int = "at" if match.groupdict() else 0
            span = Span(start + match.start(group), start + match.end(group))
            return LanguageError(span, advice.replace("{0}", match[group]))
    return None


# Each distribution's names in R (after d or r), MATLAB (before pdf or rnd), Stan and SciPy.
_DISTRIBUTIONS = {
    "normal": "norm gaussian std_normal n",
    "half_normal": "halfnormal halfnorm",
    "student_t": "t studentt",
    "chi_squared": "chisq chi2 ncx2 chi_square",
    "exponential": "exp expon",
    "gamma": "gam",
    "inverse_gamma": "invgamma inv_gamma",
    "weibull": "wbl",
    "uniform": "unif",
    "lognormal": "lnorm logn lognorm",
    "half_cauchy": "halfcauchy",
    "laplace": "double_exponential",
    "logistic": "logis",
    "bernoulli": "bern",
    "binomial": "binom bino",
    "geometric": "geom geo",
    "poisson": "pois poiss",
    "negative_binomial": "nbinom nbin neg_binomial_2",
    "multivariate_normal": "mvnorm mvn multi_normal mvnormal",
    "multivariate_t": "mvt multi_student_t",
    "lkj": "lkj_corr",
    "lkj_cholesky": "lkj_corr_cholesky",
    "inverse_wishart": "inv_wishart invwishart",
    "beta_binomial": "betabinom",
    "hypergeometric": "hyper hypergeom",
    "skew_normal": "skewnorm",
    "lomax": "pareto_type_2",
    "discrete_uniform": "discrete_range",
}
_FORMS = (
    ("{}", "pdf"),
    ("{}_pdf", "pdf"),
    ("{}_logpdf", "logpdf"),
    ("{}_rng", "rng"),
    ("d{}", "pdf"),
    ("{}pdf", "pdf"),
    ("{}_pmf", "pdf"),
    ("{}_lpdf", "logpdf"),
    ("{}_lpmf", "logpdf"),
    ("{}_logpmf", "logpdf"),
    ("{}_lcdf", "logcdf"),
    ("{}_lccdf", "logccdf"),
    ("{}_logsf", "logccdf"),
    ("{}_sf", "ccdf"),
    ("p{}", "cdf"),
    ("{}cdf", "cdf"),
    ("r{}", "rng"),
    ("{}rnd", "rng"),
)
_FUNCTIONS = {
    "c": "`[a, b]`",
    "array": "`[a, b]`",
    "ifelse": "`where(condition, a, b)`",
    "if_else": "`where(condition, a, b)`",
    "length": "`len(x)`",
    "numel": "`len(x)`",
    "size": "`len(x)`",
    "nrow": "`len(x)`",
    "ln": "`log(x)`",
    "pow": "`a^b`",
    "power": "`a^b`",
    "square": "`x^2`",
    "fabs": "`abs(x)`",
    "pmin": "`minimum(a, b)`",
    "pmax": "`maximum(a, b)`",
    "fmin": "`minimum(a, b)`",
    "fmax": "`maximum(a, b)`",
    "t": "`transpose(A)`",
    "dot": "`a @ b`",
    "dot_product": "`a @ b`",
    "inv": "`inverse(A)`, or better `solve(A, b)`",
    "chol": "`cholesky(A)`, which is the lower factor",
    "cholesky_decompose": "`cholesky(A)`",
    "determinant": "`det(A)`",
    "log_determinant": "`log_abs_det(A)`",
    "expm": "`matrix_exp(A)`",
    "pinv": "`pseudo_inverse(A)`",
    **dict.fromkeys(["eig", "eigh", "eigen"], "`eigenvalues(A)` or `eigenvectors(A)`, for a symmetric A"),
    "qr": "`qr_q(A)` or `qr_r(A)`",
    "svd": "`svd_u(A)`, `singular_values(A)` or `svd_v(A)`",
    "std": "`sd(x)`, which divides by n - 1",
    "var": "`variance(x)`, which divides by n - 1",
    "median": "`quantile(x, 0.5)`",
    "order": "`argsort(x)`",
    **dict.fromkeys(["rev", "reverse", "flip"], "`x[::-1]`"),
    **dict.fromkeys(["append", "append_row", "rbind", "vstack"], "`concatenate(x, y)`"),
    **dict.fromkeys(["append_col", "cbind", "hstack"], "`concatenate(x, y, axis=1)`"),
    "mod": "`a - b * floor(a / b)`, or `fmod(a, b)`, which has the sign of a",
    "sign": "`(x > 0) - (x < 0)`",
    "qnorm": "`mean + sd * normal_quantile(p)`",
    "inv_phi": "`normal_quantile(p)`",
    "choose": "`exp(lchoose(n, k))`",
    "log1p_exp": "`softplus(x)`",
    "plogis": "`inv_logit(x)`",
    "expit": "`inv_logit(x)`",
    "sigmoid": "`inv_logit(x)`",
    "qlogis": "`logit(p)`",
    "pnorm": "`normal_cdf(x, mean, sd)`",
    "normcdf": "`normal_cdf(x, mean, sd)`",
    "phi": "`normal_cdf(x)`",
    "gammaln": "`lgamma(x)`",
    "factorial": "`tgamma(n + 1)`",
    "log_sum_exp": "`logsumexp(x)` or `logaddexp(a, b)`",
    "log1m": "`log1p(-x)`",
    "randn": "`normal_rng(0, 1, size=n)`",
    "rand": "`uniform_rng(0, 1, size=n)`",
    "range": "`arange(n)`",
    "seq": "`arange(a, b)`",
    "rep": "`value * ones(n)`",
    "bernoulli_logit": "`bernoulli(logit=...)`",
    "binomial_logit": "`binomial(n, logit=...)`",
    "poisson_log": "`poisson(exp(...))`",
}
_NAMES = {"e": "`exp(1)`", "true": "`1`", "false": "`0`", "inf": "`inf`", "infinity": "`inf`", "pi": "`pi`"}


def distribution_for(name: str) -> tuple[str, str] | None:
    """The distribution that a foreign name means, and which of its functions."""
    for distribution in DISTRIBUTIONS:
        for alias in (distribution, *_DISTRIBUTIONS.get(distribution, "").split()):
            for form, kind in _FORMS:
                if name.lower() == form.format(alias):
                    return distribution, kind
    return None


def function_for(name: str) -> str | None:
    return _FUNCTIONS.get(name.lower())


def value_for(name: str) -> str | None:
    return _NAMES.get(name.lower())
