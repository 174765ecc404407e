"""Stan's distributions of vectors and matrices."""

from collections.abc import Callable

from hastings_sampler import graph
from hastings_sampler.distributions.base import along
from hastings_sampler.graph import Node
from hastings_sampler.stan.distributions.families import (
    FAMILIES,
    TABLE,
    Family,
    Make,
    add_with_draws,
    ours,
    ours_as,
)
from hastings_sampler.stan.signatures import same_size

_VECTORS = "vectors|row_vectors"


def _counts(name: str, make: Make) -> None:
    """Stan's density takes the total from the counts, and its draws take it last."""
    family = Family(make)
    TABLE.add(f"{name}_lpmf", "int[], vector -> real", lambda y, p: family.log_density(y, graph.sum(y), p))
    TABLE.add(f"{name}_rng", "vector, int -> int[]", lambda call, p, n: family.draw(call, n, p), call=True)


_counts("multinomial", ours_as("multinomial"))
_counts("multinomial_logit", ours_as("multinomial", "n logit"))
_counts("dirichlet_multinomial", ours_as("dirichlet_multinomial"))
add_with_draws("dirichlet", f"{_VECTORS}, {_VECTORS}", "vector -> vector", ours_as("dirichlet"))


def _elliptical(name: str, before: str, make: Make) -> None:
    draws = f"{before}vector|row_vector, matrix -> vector; {before}vector[]|row_vector[], matrix -> vector[]"
    add_with_draws(name, f"{_VECTORS}, {before}{_VECTORS}, matrix", draws, make)


_elliptical("multi_normal", "", ours_as("multivariate_normal"))
_elliptical("multi_normal_cholesky", "", ours_as("multivariate_normal", "mean cholesky"))
_elliptical("multi_normal_prec", "", ours_as("multivariate_normal", "mean precision"))
_elliptical("multi_student_t", "real, ", ours_as("multivariate_t"))
_elliptical("multi_student_t_cholesky", "real, ", ours_as("multivariate_t", "df loc cholesky"))
for _name, _make in {
    "wishart": ours_as("wishart"),
    "wishart_cholesky": ours_as("wishart_cholesky", "df cholesky"),
    "inv_wishart": ours_as("inverse_wishart"),
    "inv_wishart_cholesky": ours_as("inverse_wishart_cholesky", "df cholesky"),
}.items():
    add_with_draws(_name, "matrix, real, matrix", "real, matrix -> matrix", _make)


def _lkj(name: str, own: str) -> None:
    family = Family(ours_as(own))

    def log_density(y: Node, eta: Node) -> Node:
        return family.log_density(y, graph.data(float(y.shape[0])), eta)

    TABLE.add(f"{name}_lpdf", "matrix, real -> real", log_density)
    TABLE.add(f"{name}_rng", "int, real -> matrix", family.draw, call=True)


_lkj("lkj_corr", "lkj")
_lkj("lkj_corr_cholesky", "lkj_cholesky")


@TABLE.define("lkj_cov_lpdf", "matrix, vector, vector, real -> real; matrix, real, real, real -> real")
def _lkj_cov(y: Node, mu: Node, sigma: Node, eta: Node) -> Node:
    sds = graph.sqrt(graph.diagonal(y))
    correlations = ours("lkj", float(y.shape[0]), eta).log_density(y / (along(sds) * sds))
    return correlations + FAMILIES["lognormal"].log_density(sds, mu, sigma)


def _gp(form: str) -> Callable[[Node, Node, Node], Node]:
    def log_density(y: Node, matrix: Node, weights: Node) -> Node:
        same_size(weights, graph.zeros(y.shape[:1]))
        rows = FAMILIES[form].log_density(y * along(graph.sqrt(weights)), graph.zeros(y.shape[1:]), matrix)
        return rows + graph.sum(graph.log(weights)) * graph.data(0.5 * y.shape[1])

    return log_density


TABLE.add("multi_gp_lpdf", "matrix, matrix, vector -> real", _gp("multi_normal"))
TABLE.add("multi_gp_cholesky_lpdf", "matrix, matrix, vector -> real", _gp("multi_normal_cholesky"))


@TABLE.define(
    "gaussian_dlm_obs_lpdf", "matrix, matrix, matrix, matrix|vector, matrix, vector, matrix -> real"
)
def _gaussian_dlm(y: Node, design: Node, transition: Node, noise: Node, *rest: Node) -> Node:
    noise = noise if noise.ndim == 2 else graph.diagonal_matrix(noise)
    steps = graph.data(float(y.shape[1]))
    return Family(ours_as("gaussian_dlm")).log_density(y.T, steps, design.T, transition, noise, *rest)
