"""Calls of Stan's functions. They are tried on the values that are declared here."""

# `mix` makes one number of any value, in which each element has a weight of its own.
FUNCTIONS = """
    real mix(real x) { return x; }
    real mix(vector x) { return dot_product(x, sin(cumulative_sum(rep_vector(1, rows(x))))); }
    real mix(row_vector x) { return 2 * mix(x'); }
    real mix(matrix x) { return rows(x) * mix(to_vector(x)); }
    real mix(array[] real x) { return 3 * mix(to_vector(x)); }
    real mix(array[,] real x) { return 2 * mix(to_matrix(x)); }
    real mix(array[] vector x) { return mix(x[1]) - 2 * mix(x[size(x)]); }
    real part(array[] real x, int first, int last, vector v, real b) {
        return b * to_row_vector(x) * v[first:last];
    }
    vector job(vector shared, vector own, array[] real x, array[] int k) {
        return shared * own[k[1]] + x[2];
    }
"""
PARAMETERS = """
    real a; real b; vector[3] v; vector[3] w; vector[2] u; row_vector[3] r; array[3] real x;
    matrix[3, 3] A; matrix[3, 2] B; matrix[2, 3] C; array[2] vector[3] vs; array[4] vector[3] ws;
    array[2] row_vector[3] rs; array[2, 3] real xs;
"""
# Declared at the start of the model.
LOCALS = """
    real p = inv_logit(a); real s = exp(b); vector[3] ps = inv_logit(v); vector[3] ss = exp(w);
    matrix[3, 3] S = add_diag(A * A', 0.5); matrix[3, 3] L = cholesky_decompose(S);
    matrix[2, 2] G = [[p, 1 - p], [0.3, 0.7]]; matrix[2, 2] G0 = [[p, 1 - p], [0, 1]];
    vector[2] g = softmax(u); array[3] real ls = to_array_1d(ss);
    matrix[2, 2] R = cholesky_decompose(B' * B)'; matrix[2, 2] V = eigenvectors_sym(B' * B)[:, {2, 1}];
    vector[2] D = reverse(sqrt(eigenvalues_sym(B' * B))); real d = sqrt(dot_self(vs[2] - ws[3]));
    real far = sqrt(5 * dot_self((vs[2] - ws[3]) ./ ss)); real gap = sqrt(3) * abs(x[1] - ls[2]) / p;
"""
DATA = """
    int n; array[4] int k; array[2, 2] int ks; array[2, 2] real ys;
    matrix[3, 4] Z; array[3] int cs; array[4] int us;
"""
VALUES = {
    "n": 2,
    "k": [3, 0, 5, 1],
    "ks": [[1, 2], [3, 4]],
    "ys": [[0.5, 2], [3, -1]],
    "Z": [[1.5, 0, 0, 2], [0, 0, 0, 0], [0, -3, 0, 0]],
    "cs": [1, 3, 2],
    "us": [1, 3, 3, 4],
}
CALLS = """
pi(); e(); sqrt2(); log2(); log10(); 1e15 * machine_precision(); exp(negative_infinity())
is_inf(positive_infinity()); is_nan(not_a_number()); is_nan(a); fmin(not_a_number(), a)
fmax(a, not_a_number()); exp(A); expm1(r); exp2(x); log(ss); log1p(ps); log1m(ps); log2(ss); log10(s)
sqrt(ss); cbrt(vs); square(k); floor(v); ceil(v); round(v); trunc(v); abs(v); abs(-n); step(a); step(0)
inv(v); inv_sqrt(ss); inv_square(v); pow(ss, v); pow(n, k); pow(v, 3); ldexp(a, n); fma(v, a, w)
hypot(v, a); sin(v); cos(v); tan(v); asin(ps); acos(ps); atan(v); atan2(v, w); sinh(v); cosh(v); tanh(v)
asinh(v); acosh(1 + ss); atanh(ps); erf(v); erfc(v); inv_erfc(2 * ps); Phi(v); Phi_approx(v); inv_Phi(ps)
std_normal_qf(p); std_normal_log_qf(-ss); lgamma(v); tgamma(v); digamma(ss); trigamma(ss); lmgamma(3, 2 + s)
lambert_w0(ss); lambert_wm1(-ps / 3); beta(ss, s); lbeta(9 * ss, s); lchoose(9 + s, ps); choose(9, k)
choose(n, 3); rising_factorial(a, 3); falling_factorial(a, 3); log_rising_factorial(ss, s)
log_falling_factorial(3 + s, p); logit(ps); inv_logit(v); inv_cloglog(v); log_inv_logit(v)
log1m_inv_logit(v); log_inv_logit_diff(a + s, a); log1p_exp(v); log1m_exp(-ss); log_diff_exp(v + s, v)
log_sum_exp(a, b); lmultiply(v, ss); lmultiply(0, 0); log_mix(p, a, b); binary_log_loss(1, p)
binary_log_loss(0, p); bessel_first_kind(n, v); bessel_second_kind(-1, ss)
modified_bessel_second_kind(n, ss); modified_bessel_first_kind(3, v); modified_bessel_first_kind(-n, a)
log_modified_bessel_first_kind(p, 30 * ss); fmin(v, w); fmax(v, a); fdim(v, w); fmod(9 * v, a); min(n, 1)
max(n, 1); add(v, w); subtract(a, A); multiply(A, B); divide(7, n); elt_multiply(v, w); elt_divide(a, r)
minus(v); plus(r); transpose(B); logical_negation(n); logical_and(n, 0); logical_or(n, 0); logical_eq(a, a)
logical_neq(n, 1); logical_lt(a, b); logical_lte(a, b); logical_gt(a, b); logical_gte(a, b); rows(v)
rows(r); rows(B); cols(v); cols(r); cols(B); size(B); size(vs); size(a); num_elements(ws); dims(vs)
dims(rs); dims(B); dims(ks); sum(k); sum(B); prod(v); min(k); max(k); min(B); max(r); mean(B); variance(x)
sd(B); log_sum_exp(B); squared_distance(v, w); squared_distance(a, b); cumulative_sum(r); softmax(v)
log_softmax(v); cumulative_sum(k); to_vector(B); to_row_vector(B); to_vector(k); to_array_1d(B)
to_array_1d(xs); to_array_1d(ks); to_matrix(v); to_matrix(r); to_matrix(xs); to_matrix(rs); to_matrix(ks)
to_matrix(B, 2, 3); to_matrix(B, 2, 3, 0); to_matrix(k, 2, 2, 0); to_matrix(k, 2, 2, 1); append_row(v, u)
append_row(a, v); append_row(v, a); append_row(r, r); append_row(C, r); append_row(A, C); append_col(r, r)
append_col(a, r); append_col(v, w); append_col(v, B); append_col(B, A); append_array(vs, ws); head(v, n)
tail(r, n); segment(ws, 2, n); row(B, 2); col(B, n); block(A, 2, 1, 2, n); tail(k, 3); sub_col(A, 2, 1, n)
rep_vector(a, n); rep_row_vector(a, n); rep_array(v, n); rep_array(a, n, 3); rep_matrix(a, 3, n)
rep_matrix(v, n); rep_matrix(r, n); identity_matrix(n); zeros_vector(n); zeros_row_vector(n); zeros_array(n)
zeros_int_array(n); uniform_simplex(3); ones_vector(n); ones_row_vector(n); ones_array(n); ones_int_array(n)
linspaced_array(1, 2, 3); one_hot_vector(3, n); one_hot_row_vector(3, n); one_hot_array(3, n)
one_hot_int_array(3, n); linspaced_vector(4, -1, n); linspaced_row_vector(3, 0, 1)
linspaced_int_array(1, 2, 9); linspaced_int_array(4, 1, 9); linspaced_int_array(7, 1, 3)
linspaced_int_array(8, -2, 3); sort_asc(v); sort_desc(x); sort_asc(k); sort_indices_asc(k)
sort_indices_desc(k); rank(k, 3); reverse(vs); dot_product(v, r); dot_product(x, x); dot_self(r)
columns_dot_product(A, S); rows_dot_product(v, w); columns_dot_self(B); columns_dot_self(r)
rows_dot_self(B); rows_dot_self(r); crossprod(B); tcrossprod(B); quad_form(A, B); quad_form(A, v)
quad_form_sym(S, B); quad_form_diag(A, r); multiply_lower_tri_self_transpose(A); diagonal(B); diag_matrix(v)
diag_pre_multiply(v, B); diag_post_multiply(C, r); add_diag(C, u); mdivide_left(A, B); mdivide_right(r, A)
inverse(A); log_determinant(A); mdivide_left_tri_low(A, v); mdivide_right_tri_low(C, A)
cholesky_decompose(S); mdivide_left_spd(S, B); mdivide_right_spd(r, S); inverse_spd(S); matrix_exp(A)
eigenvalues_sym(S); square(eigenvectors_sym(S)); gp_exp_quad_cov(x, s, p)
csr_matrix_times_vector(3, 3, v, cs, us, w); csr_extract_w(Z); csr_extract_v(Z); csr_extract_u(Z)
lower_bound_constrain(v, a); upper_bound_constrain(a, b); lower_upper_bound_constrain(v, w, w + 2)
lower_bound_unconstrain(ss, -1); upper_bound_unconstrain(ps, 2); lower_upper_bound_unconstrain(ps, -s, 1)
lower_bound_constrain(v, negative_infinity()); offset_multiplier_constrain(v, a, ss)
offset_multiplier_unconstrain(v, a, s); ordered_constrain(vs); positive_ordered_constrain(v)
simplex_constrain(v); sum_to_zero_constrain(vs); unit_vector_constrain(v); hypergeometric_1F0(a, p)
gamma_p(s, ss); lower_upper_bound_constrain(v, -1, 2); owens_t(v, w)
reduce_sum(part, x, 1, v, b); reduce_sum_static(part, x, n, v, b); map_rect(job, u, vs, ys, ks)
"""
# Those that stanli lacks, each with a formula for it.
FORMULAS = {
    "{int_step(a), int_step(0), modulus(-7, n), to_int(-9 * Z[1, 1])}": "{a > 0, 0, -1, -13}",
    "log_mix(ps, r)": "log(exp(r) * ps)",
    "log_mix(ps, vs)": "log(ps' * exp(vs[1])) + log(ps' * exp(vs[2]))",
    "[norm1(v), norm2(r), distance(v, r)]": "[sum(abs(v)), sqrt(r * r'), sqrt(dot_self(v - r'))]",
    "quantile(k, {0.0, 0.3, 0.5, 1.0})": "{0, 0.9, 2, 5}",
    "to_array_2d(B)[2]": "to_array_1d(B[2])",
    "sub_row(A, 1, 2, n)": "A[1, 2:3]",
    "[trace(A), trace_dot(B, C)]": "[sum(diagonal(A)), sum(diagonal(B * C))]",
    "trace_quad_form(A, B)": "sum(diagonal(B' * A * B))",
    "trace_gen_quad_form(G, A, B)": "sum(diagonal(G * B' * A * B))",
    "symmetrize_from_lower_tri(G)": "[[p, 0.3], [0.3, 0.7]]",
    "determinant(C * B)": "(C * B)[1, 1] * (C * B)[2, 2] - (C * B)[1, 2] * (C * B)[2, 1]",
    "chol2inv(L)": "inverse(S)",
    "log_determinant_spd(S)": "log_determinant(S)",
    "matrix_power(A, 5) + matrix_power(A, 0)": "A * A * A * A * A + identity_matrix(3)",
    "matrix_exp_multiply(A, B)": "matrix_exp(A) * B",
    "scale_matrix_exp_multiply(a, A, B)": "matrix_exp(a * A) * B",
    "singular_values(B)": "D",
    "square(append_row(svd_U(B), svd_V(B)))": "square(append_row(B * V * diag_matrix(1 ./ D), V))",
    "generalized_inverse(B)": "inverse(B' * B) * B'",
    "append_row(qr_thin_Q(B), qr_thin_R(B))": "append_row(B * inverse(R), R)",
    "append_col(qr_Q(B) * qr_R(B), crossprod(qr_Q(B)))": "append_col(B, identity_matrix(3))",
    "svd(B).2 + eigendecompose_sym(B' * B).2 + qr_thin(B).2[:, 2]": "D + reverse(square(D)) + R[:, 2]",
    "gp_exp_quad_cov(vs, ws, s, ls)[2, 3]": "s^2 * exp(-far^2 / 10)",
    "gp_exponential_cov(vs, ws, s, p)[2, 3]": "s^2 * exp(-d / p)",
    "gp_matern32_cov(x, ls, s, p)[1, 2]": "s^2 * (1 + gap) * exp(-gap)",
    "gp_matern52_cov(vs, ws, s, ls)[2, 3]": "s^2 * (1 + far + far^2 / 3) / exp(far)",
    "gp_periodic_cov(vs, ws, s, p, 2 + s)[2, 3]": "s^2 * exp(-2 * (sin(pi() * d / (2 + s)) / p)^2)",
    "gp_dot_prod_cov(vs, ws, s)[2, 3]": "s^2 + vs[2]' * ws[3]",
    "gp_dot_prod_cov(x, s)[1, 2]": "s^2 + x[1] * x[2]",
    "csr_to_dense_matrix(3, 3, v, cs, us)": "[[v[1], 0, v[2]], [0, 0, 0], [0, v[3], 0]]",
    "hypergeometric_2F1(1, 1, 2, p) + hypergeometric_2F1(a, s, s, -3)": "-log1m(p) / p + 4^-a",
    "hypergeometric_3F2([a, s, 2], [s, 2], p) + hypergeometric_pFq([s], [s], a)": "(1 - p)^-a + exp(a)",
    "inv_inc_beta(s, 2 + p, inc_beta(s, 2 + p, p))": "p",
    "gamma_q(ss, s) + inc_beta(s, 1, p) + inc_beta(1, s, p)": "2 - gamma_p(ss, s) + p^s - (1 - p)^s",
    "qr(B).1 * qr(B).2 + csr_extract(Z).1[3]": "B - 3",
    "[fabs(a), multiply_log(a, s), if_else(n, a, b)]": "[abs(a), a * log(s), a]",
    "cov_exp_quad(x, s, p) + binomial_coefficient_log(9, p)": "gp_exp_quad_cov(x, s, p) + lchoose(9, p)",
    **{f"{name}_unconstrain({name}_constrain(v))": "v" for name in ("simplex", "ordered", "sum_to_zero")},
    "positive_ordered_unconstrain(cumulative_sum(ss)) + unit_vector_unconstrain(g)[1]": "w + g[1]",
    **{
        f"hmm_marginal(C, {G}, g)": f"log(((g .* exp(C[:, 1]))' * {G} .* exp(C[:, 2])') * {G} * exp(C[:, 3]))"
        for G in ("G", "G0")
    },
    "hmm_hidden_state_prob(C[:, :2], G, g)[:, 1]": "softmax(log(g) + C[:, 1] + log(G * exp(C[:, 2])))",
}
