"""Prints tests/product/matrices/reference.tsv: exact values and slopes of expressions in inputs.vmc. Needs mpmath."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product
from typing import Any

import mpmath as mp
from mpmath import det, exp, log, loggamma, sqrt

mp.mp.dps = 50
Matrix = Any
Real = Any


def table(rows: int, columns: int, cell: Callable[[int, int], Real]) -> Matrix:
    return mp.matrix([[cell(i, j) for j in range(columns)] for i in range(rows)])


def cells(x: Matrix) -> list[Real]:
    return [x[i, j] for j in range(x.cols) for i in range(x.rows)]


def trace(x: Matrix) -> Real:
    return sum(x[i, i] for i in range(min(x.rows, x.cols)))


def lower(x: Matrix) -> Matrix:
    return table(x.rows, x.cols, lambda i, j: x[i, j] * (i >= j))


def normalized(x: Matrix) -> Matrix:
    return x / sum(x)


def squares(x: Matrix) -> Matrix:
    return x.apply(lambda cell: cell**2)


def normal(residual: Matrix, covariance: Matrix) -> Real:
    return -((residual.T * covariance**-1 * residual)[0] + log(det(2 * mp.pi * covariance))) / 2


def student(residual: Matrix, nu: Real, scale: Matrix) -> Real:
    half = (nu + scale.rows) / 2
    spread = log(det(nu * mp.pi * scale)) / 2 + half * log(1 + (residual.T * scale**-1 * residual)[0] / nu)
    return loggamma(half) - loggamma(nu / 2) - spread


def log_beta(alpha: Iterable[Real]) -> Real:
    return sum(loggamma(a) for a in alpha) - loggamma(sum(alpha))


def wishart(w: Matrix, nu: Real, scale: Matrix) -> Real:
    k = w.rows
    log_gamma = k * (k - 1) * log(mp.pi) / 4 + sum(loggamma((nu - j) / 2) for j in range(k))
    return ((nu - k - 1) * log(det(w)) - trace(scale**-1 * w) - nu * log(det(2 * scale))) / 2 - log_gamma


def inverse_wishart(w: Matrix, nu: Real, scale: Matrix) -> Real:
    return wishart(w**-1, nu, scale**-1) - (w.rows + 1) * log(det(w))


def lkj(r: Matrix, eta: Real) -> Real:
    """With the constant as Lewandowski, Kurowicka and Joe (2009) give it."""
    sizes = range(1, r.rows)
    volume = sum(m * ((2 * eta - 2 + m) * log(2) + log_beta([eta + mp.mpf(m - 1) / 2] * 2)) for m in sizes)
    return (eta - 1) * log(det(r)) - volume


def ordinal(cdf: Callable[[Real], Real], k: int, eta: Real, cuts: Matrix) -> Real:
    limits = [-mp.inf, *cuts, mp.inf]
    return log(cdf(limits[k] - eta) - cdf(limits[k - 1] - eta))


def cases(size: int, t: Real) -> Iterator[tuple[str, Any]]:
    def fill(rows: int, columns: int, seed: int) -> Matrix:
        def cell(i: int, j: int) -> Real:
            return mp.sin(seed + i * i + 2 * i * j + 3 * j * j) + t * mp.cos(seed * i + j)

        return table(rows, columns, lambda i, j: cell(i + 1, j + 1))

    def triangle(x: Matrix) -> Matrix:
        return table(size, size, lambda i, j: exp(x[i, j]) if i == j else x[i, j] * (i > j))

    A, B, X = fill(size, size, 1), fill(size, 2, 2), fill(4, size, 3)
    L, M = triangle(fill(size, size, 4)), triangle(fill(size, size, 5))
    S, V, u, v, s = L * L.T, M * M.T, B[:, 0], B[:, 1], 1.5 + t
    C = table(size, size, lambda i, j: L[i, j] / mp.norm(L[i, :]))
    G = table(size, size, lambda i, j: normalized(A[i, :].apply(exp))[j])
    w, p, ys = u.apply(exp), normalized(v.apply(exp)), [X[i, :].T for i in range(4)]
    c = mp.matrix([sum(w[: k + 1]) - 2 for k in range(size)])
    ns, ks = [(k * k) % 3 for k in range(1, size + 1)], [1, 3, 2, 3]

    yield from {
        "A \\ u": A**-1 * u,
        "A \\ B": A**-1 * B,
        "u' / A": u.T * A**-1,
        "X / A": X * A**-1,
        "mdivide_left_tri_low(A, u)": lower(A) ** -1 * u,
        "mdivide_left_tri_low(L, B)": L**-1 * B,
        "mdivide_right_tri_low(u', L)": u.T * L**-1,
        "mdivide_right_tri_low(X, L)": X * L**-1,
        "mdivide_left_spd(S, u)": S**-1 * u,
        "mdivide_right_spd(u', S)": u.T * S**-1,
        "mdivide_right_spd(X, S)": X * S**-1,
        "inverse(A)": A**-1,
        "inverse_spd(S)": S**-1,
        "chol2inv(L)": S**-1,
        "generalized_inverse(B')": B * (B.T * B) ** -1,
        "generalized_inverse(u * v')": v * u.T / (mp.norm(u) * mp.norm(v)) ** 2,
        "determinant(A)": det(A),
        "log_determinant(A)": log(abs(det(A))),
        "log_determinant_spd(S)": log(det(S)),
        "cholesky_decompose(S)": L,
        "eigenvalues_sym(S)": mp.eigsy(S)[0],
        "square(eigenvectors_sym(S))": squares(mp.eigsy(S)[1]),
        "qr_thin_R(B)": mp.cholesky(B.T * B).T,
        "qr_thin_Q(B)": B * mp.cholesky(B.T * B).T ** -1,
        "qr_thin_Q(B') * qr_thin_R(B')": B.T,
        "qr_Q(B) * qr_R(B)": B,
        "square(qr_Q(B))": squares(mp.qr(B)[0]),
        "singular_values(X)": mp.svd_r(X)[1],
        "square(svd_U(X))": squares(mp.svd_r(X)[0]),
        "square(svd_V(X))": squares(mp.svd_r(X)[2].T),
        "crossprod(X)": X.T * X,
        "multiply_lower_tri_self_transpose(X)": lower(X) * lower(X).T,
        "quad_form(A, u)": u.T * A * u,
        "quad_form_sym(S, B)": B.T * S * B,
        "quad_form_diag(A, u')": mp.diag(u) * A * mp.diag(u),
        "trace_dot(B, B')": trace(B * B.T),
        "trace_quad_form(A, u)": u.T * A * u,
        "trace_gen_quad_form(G, A, L) + trace(A)": trace(G * L.T * A * L) + trace(A),
        "matrix_power(A, 5)": A**5,
        "scale_matrix_exp_multiply(s, A, B)": mp.expm(s * A) * B,
        "csr_to_dense_matrix(K, K, csr_extract_w(L), csr_extract_v(L), csr_extract_u(L))": L,
        "csr_matrix_times_vector(K, K, csr_extract_w(L), csr_extract_v(L), csr_extract_u(L), u)": L * u,
    }.items()

    arrangements = loggamma(sum(ns) + 1) - sum(loggamma(n + 1) for n in ns)
    to_factor = sum(log(2) + (size - k) * log(L[k, k]) for k in range(size))
    nu, eta, spread = size + s, X * u, [y - u for y in ys]
    yield from {
        "multi_normal_lpdf(u | v', S)": normal(u - v, S),
        "multi_normal_lpdf(ys | u, S)": sum(normal(r, S) for r in spread),
        "multi_normal_cholesky_lpdf(u' | ys, L)": sum(normal(r, S) for r in spread),
        "multi_normal_prec_lpdf(ys | u, S)": sum(normal(r, S**-1) for r in spread),
        "multi_gp_lpdf(X | S, exp(X[:, 1]))": sum(normal(y, S / exp(y[0])) for y in ys),
        "multi_student_t_lpdf(ys | s, u, S)": sum(student(r, s, S) for r in spread),
        "multi_student_t_cholesky_lpdf(u | 1e9 * s, v, L)": student(u - v, 1e9 * s, S),
        "dirichlet_lpdf({p, p} | w)": 2 * (sum((a - 1) * log(x) for a, x in zip(w, p, strict=True)) - log_beta(w)),
        "multinomial_lpmf(ns | p)": arrangements + sum(n * log(x) for n, x in zip(ns, p, strict=True)),
        "multinomial_logit_lpmf(ns | v)": arrangements + sum(n * log(x) for n, x in zip(ns, p, strict=True)),
        "dirichlet_multinomial_lpmf(ns | w)": arrangements + log_beta(w + mp.matrix(ns)) - log_beta(w),
        "categorical_lpmf(2 | p) + categorical_lpmf(ks | p)": sum(log(p[k - 1]) for k in [2, *ks]),
        "categorical_logit_lpmf(ks | v)": sum(log(p[k - 1]) for k in ks),
        "ordered_logistic_lpmf(K + 1 | -800 * s, c)": -log(1 + exp(c[size - 1] + 800 * s)),
        "ordered_logistic_lpmf(ks | X * u, {c, c, c, c})": sum(
            ordinal(mp.sigmoid, *pair, c) for pair in zip(ks, eta, strict=True)
        ),
        "ordered_probit_lpmf(ks | X * u, c)": sum(ordinal(mp.ncdf, *pair, c) for pair in zip(ks, eta, strict=True)),
        "ordered_probit_lpmf(2 | -40 * s, c)": log(mp.ncdf(-c[0] - 40 * s) - mp.ncdf(-c[1] - 40 * s)),
        "lkj_corr_lpdf(C * C' | s)": lkj(C * C.T, s),
        "lkj_corr_cholesky_lpdf(C | s)": lkj(C * C.T, s) + sum((size - 1 - k) * log(C[k, k]) for k in range(size)),
        "wishart_lpdf(S | K + s, V)": wishart(S, nu, V),
        "inv_wishart_lpdf(S | K + s, V)": inverse_wishart(S, nu, V),
        "wishart_cholesky_lpdf(L | K + s, M)": wishart(S, nu, V) + to_factor,
        "inv_wishart_cholesky_lpdf(L | K + s, M)": inverse_wishart(S, nu, V) + to_factor,
    }.items()

    def binomial(n: int, trials: int, logit: Real) -> Real:
        return log(mp.binomial(trials, n)) + n * logit - trials * log(1 + exp(logit))

    def negative_binomial(n: int, mean: Real) -> Real:
        return log(mp.binomial(n + s - 1, n) * mean**n * s**s / (mean + s) ** (n + s))

    rows = list(zip(ks, eta, strict=True))
    choices = [normalized((v + A.T * y).apply(exp))[k - 1] for k, y in zip(ks, ys, strict=True)]
    yield from {
        "normal_id_glm_lpdf(u | A, s, v, s)": normal(u - s - A * v, s**2 * mp.eye(size)),
        "bernoulli_logit_glm_lpmf(1 | X, s, u)": sum(binomial(1, 1, s + e) for e in eta),
        "binomial_logit_glm_lpmf(ks | {3, 3, 3, 3}, X, s, u)": sum(binomial(k, 3, s + e) for k, e in rows),
        "poisson_log_glm_lpmf(ks | X[1], s, u)": sum(k * (s + eta[0]) - exp(s + eta[0]) - loggamma(k + 1) for k in ks),
        "neg_binomial_2_log_glm_lpmf(ks | X, X * u, u, s)": sum(negative_binomial(k, exp(2 * e)) for k, e in rows),
        "ordered_logistic_glm_lpmf(ks | X, u, c)": sum(ordinal(mp.sigmoid, k, e, c) for k, e in rows),
        "categorical_logit_glm_lpmf(ks | X, v, A)": log(mp.fprod(choices)),
    }.items()

    paths = {
        (i, j, k): p[i] * G[i, j] * G[j, k] * exp(X[0, i] + X[1, j] + X[2, k])
        for i, j, k in product(range(size), repeat=3)
    }
    evidence = sum(paths.values())
    yield "hmm_marginal(X[1:3]', G, p)", log(evidence)
    marginals = table(size, 3, lambda k, n: sum(mass for path, mass in paths.items() if path[n] == k))
    yield "hmm_hidden_state_prob(X[1:3]', G, p)", marginals / evidence

    # The two observations of a linear model are jointly normal.
    first = A * S * A.T + V
    blocks = [[first, first * A.T], [A * first, A * first * A.T + V]]
    joint = table(2 * size, 2 * size, lambda i, j: (G.T * blocks[i // size][j // size] * G)[i % size, j % size])
    residual = mp.matrix([*(u - G.T * A * p), *(v - G.T * A * A * p)])
    yield "gaussian_dlm_obs_lpdf(B | G, A, w, V, p, S)", normal(residual, joint + mp.diag([*w, *w]))

    kernels: dict[str, Callable[[Real], Real]] = {
        "exp_quad": lambda d: exp(-d * d / 2),
        "exponential": lambda d: exp(-d),
        "matern32": lambda d: (1 + sqrt(3) * d) * exp(-sqrt(3) * d),
        "matern52": lambda d: (1 + sqrt(5) * d + 5 * d * d / 3) * exp(-sqrt(5) * d),
    }
    gaps, apart = table(size, size, lambda i, j: abs(u[i] - u[j])), table(4, 4, lambda i, j: mp.norm(ys[i] - ys[j]))
    scaled = table(4, 4, lambda i, j: mp.norm(mp.diag(w) ** -1 * (ys[i] - ys[j])))
    for name, kernel in kernels.items():
        yield f"gp_{name}_cov(xs, s, w[1])", s**2 * (gaps / w[0]).apply(kernel)
        yield f"gp_{name}_cov(ys, ys[1:2], s, to_array_1d(w))", s**2 * scaled[:, :2].apply(kernel)
    yield "gp_periodic_cov(ys, s, w[1], w[2])", s**2 * apart.apply(lambda d: exp(-2 * (mp.sinpi(d / w[1]) / w[0]) ** 2))
    yield "gp_dot_prod_cov(xs, s)", s**2 + u * u.T
    yield "gp_dot_prod_cov(ys, s)", s**2 + X * X.T


@cache
def totals(size: int, t: Real) -> dict[str, Real]:
    """Containers are reduced to a number as `weigh` does."""
    found = {}
    for expression, value in cases(size, t):
        if not isinstance(value, mp.matrix):
            found[expression] = value
        elif value.rows * value.cols == 1:
            found[expression] = value[0]
        else:
            found[f"weigh(to_vector({expression}))"] = sum(mp.cos(k + 1) * x for k, x in enumerate(cells(value)))
    return found


def main() -> None:
    at, step = mp.mpf(0.25), mp.mpf(10) ** -15
    print("expression\tvalue at K = 3\tslope\tvalue at K = 6\tslope")
    for name in totals(3, at):
        numbers = []
        for size in (3, 6):
            slope = (totals(size, at + step)[name] - totals(size, at - step)[name]) / (2 * step)
            numbers += [totals(size, at)[name], slope]
        print(name, *(float(number) for number in numbers), sep="\t")


if __name__ == "__main__":
    main()
