"""Writes table.txt, the exact values and derivatives of the scalar functions and univariate distributions.

Run it with mpmath installed. Each line is `name arguments = value derivatives`, with one derivative for each real
argument. Integers have no decimal point. The formulas here are the plain ones, made safe by 150 digits.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import mpmath as mp
from mpmath import betainc, binomial, exp, gamma, gammainc, log, log1p, loggamma, ncdf, npdf, pi, sqrt

mp.mp.dps = 150
Formula = Callable[..., Any]


def expit(x: Any) -> Any:
    return 1 / (1 + exp(-x))


def gamma_p(a: Any, x: Any) -> Any:
    return x**a * exp(-x) / gamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6) if x < a else 1 - gamma_q(a, x)


def gamma_q(a: Any, x: Any) -> Any:
    return 1 - gamma_p(a, x) if x < a else gammainc(a, x, regularized=True)


def inc_beta(a: Any, b: Any, x: Any) -> Any:
    if x > (a + 1) / (a + b + 2):
        return 1 - inc_beta(b, a, 1 - x)
    series = mp.hyper([a + b, 1], [a + 1], x, force_series=True, maxterms=10**6) if x < 0.8 else None
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * series if series else betainc(a, b, 0, x, regularized=True)


def student_cdf(t: Any, nu: Any) -> Any:
    tail = inc_beta(nu / 2, mp.mpf(0.5), nu / (nu + t * t)) / 2
    return tail if t < 0 else 1 - tail


def integral(function: Formula, points: list[Any]) -> Any:
    """Gauss-Legendre with fixed nodes, so that the result is smooth enough to difference."""
    spans = pairwise(points)
    return sum((b - a) / 2 * w * function((a + b + (b - a) * x) / 2) for a, b in spans for x, w in NODES)


def skew_normal_cdf(z: Any, alpha: Any) -> Any:
    if z > 3:
        return 1 - skew_normal_cdf(-z, -alpha)
    offsets = [0] + [mp.mpf(1.7) ** k for k in range(-12, 8)]
    return integral(lambda u: 2 * npdf(z - u) * ncdf(alpha * (z - u)), offsets)


def von_mises_density(y: Any, mu: Any, kappa: Any) -> Any:
    return exp(kappa * mp.cos(y - mu)) / (2 * pi * mp.besseli(0, kappa))


def von_mises_cdf(y: Any, mu: Any, kappa: Any) -> Any:
    mass = integral(lambda t: exp(kappa * mp.cos(t - mu)), mp.linspace(-pi, y, 30))
    return mass / (2 * pi * mp.besseli(0, kappa))


def wiener_density(y: Any, alpha: Any, tau: Any, beta: Any, delta: Any) -> Any:
    time, distance = y - tau, 1 - beta
    images = sum((2 * k + distance) * npdf((2 * k + distance) * alpha / sqrt(time)) for k in range(-80, 81))
    return alpha / time**1.5 * exp(delta * alpha * distance - delta**2 * time / 2) * images


def invert(function: Formula, p: Any, low: float, high: float) -> Any:
    """Where an increasing function reaches p."""
    a, b = mp.mpf(low), mp.mpf(high)
    for _ in range(45):
        middle = (a + b) / 2
        a, b = (middle, b) if function(middle) < p else (a, middle)
    return mp.findroot(lambda x: log(function(x) / p), (a, b))


NODES = mp.calculus.quadrature.GaussLegendre(mp.mp).calc_nodes(4, 200)
ANY = "-3.7; -1e-9; 0.4; 25."
UNIT = "-0.999999; 1e-9; 0.6"
POSITIVE = "1e-12; 0.3; 7.5; 1e10"
LOGITS = "-900.; -40.; -0.3; 0.; 21.; 900."
FUNCTIONS: dict[str, tuple[Formula, str]] = {
    "fabs": (abs, ANY),
    "trunc": (lambda x: mp.floor(abs(x)) * mp.sign(x), "-2.7; 2.7"),
    "round": (mp.nint, "-2.7; 0.49999999999999994; 2.2"),
    "step": (lambda x: mp.mpf(x >= 0), "-1.; 2."),
    "fdim": (lambda x, y: max(x - y, mp.mpf(0)), "1. 2.; 3. 0.5"),
    "fmin": (min, "1. 2.; 3. 0.5"),
    "fmax": (max, "1. 2.; 3. 0.5"),
    "fmod": (lambda x, y: x - y * int(x / y), "7.5 2.; -7.5 2.; 7.5 -2."),
    "square": (lambda x: x * x, ANY),
    "inv": (lambda x: 1 / x, ANY),
    "inv_sqrt": (lambda x: x**-0.5, POSITIVE),
    "inv_square": (lambda x: x**-2, ANY),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), ANY),
    "pow": (mp.power, "2.5 1.7; 1e-8 30.; 1. 5.; 3. 0.; 1e100 -2.5; -1.5 3; -1.5 -4; 0. 1; 0. 2; 0 2.5; 2 10"),
    "exp2": (lambda x: 2**x, ANY),
    "expm1": (mp.expm1, ANY),
    "log2": (lambda x: log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "log1m": (lambda x: log1p(-x), UNIT),
    "lmultiply": (lambda x, y: x * log(y), "2. 3.; 0. 3.; 2. 1."),
    "fma": (lambda x, y, z: x * y + z, "2. 3. 4."),
    "ldexp": (lambda x, n: x * mp.mpf(2) ** n, "1.5 10; -3. -4"),
    "lambert_w0": (mp.lambertw, "-0.36; -1e-9; 0.; 2.; 1e100"),
    "lambert_wm1": (lambda x: mp.lambertw(x, -1), "-0.36; -0.1; -1e-100"),
    "hypot": (mp.hypot, "3. -4.; 1e200 2e200"),
    "atan2": (mp.atan2, "1. 2.; -1. -2.; 3. 0."),
    **{name: (getattr(mp, name), ANY) for name in ["sin", "cos", "tan", "atan", "erf", "erfc"]},
    **{name: (getattr(mp, name), ANY) for name in ["sinh", "cosh", "tanh", "asinh"]},
    **{name: (getattr(mp, name), UNIT) for name in ["asin", "acos", "atanh"]},
    "acosh": (mp.acosh, "1.000001; 3.; 1e10"),
    "logit": (lambda p: log(p / (1 - p)), "1e-200; 0.3; 0.50000001; 0.999999999"),
    "inv_logit": (expit, LOGITS),
    "log1p_exp": (lambda x: log1p(exp(x)), LOGITS),
    "log_inv_logit": (lambda x: -log1p(exp(-x)), LOGITS),
    "log1m_inv_logit": (lambda x: -log1p(exp(x)), LOGITS),
    "log_inv_logit_diff": (lambda x, y: log(expit(x) - expit(y)), "1. -2.; 90. 89.; -900. -901.; 0.5 0.4999"),
    "inv_cloglog": (lambda x: -mp.expm1(-exp(x)), "-200.; 0.3; 4.; 900."),
    "binary_log_loss": (lambda y, p: -log(p if y else 1 - p), "0 1e-20; 1 0.3"),
    "log_sum_exp": (lambda x, y: log(exp(x) + exp(y)), "1. 2.; 3. 3.; 900. -900.; -900. -901.; 0. -60."),
    "log1m_exp": (lambda x: log1p(-exp(x)), "-1e-20; -0.5; -2.; -300."),
    "log_diff_exp": (lambda x, y: log(exp(x) - exp(y)), "2. 1.; 900. 899.999; 0. -60."),
    "log_mix": (
        lambda theta, a, b: log(theta * exp(a) + (1 - theta) * exp(b)),
        "0.3 -1. -2.; 0.3 -2. -2.; 1e-30 -5. -70.; 0.6 -900. -3.; 0. -1. -3.; 1. -3. -1.",
    ),
    "inv_erfc": (lambda p: mp.erfinv(1 - p), "1e-60; 0.3; 1.9"),
    "Phi": (ncdf, "-37.; -5.; 0.; 9."),
    "Phi_approx": (lambda x: expit(mp.mpf("0.07056") * x**3 + mp.mpf("1.5976") * x), "-6.; 0.4"),
    "inv_Phi": (lambda p: sqrt(2) * mp.erfinv(2 * p - 1), "1e-60; 0.3; 0.999999"),
    "std_normal_qf": (lambda p: invert(ncdf, p, -40, 9), "1e-300; 0.7"),
    "std_normal_log_qf": (lambda p: invert(ncdf, exp(p), -2000, 12), "-1e6; -3.; -1e-20"),
    "student_t_qf": (
        lambda p, nu, mu, sigma: mu + sigma * mp.sinh(invert(lambda u: student_cdf(mp.sinh(u), nu), p, -40, 41)),
        "0.2 3. 1. 2.; 0.5 4. 1. 2.; 1e-12 1.5 0. 1.; 0.999 200. 0. 1.",
    ),
    "owens_t": (
        lambda h, a: integral(lambda t: exp(-h * h * (1 + t * t) / 2) / (1 + t * t), mp.linspace(0, a, 9)) / (2 * pi),
        "0.5 0.7; -2. 5.; 9. -0.5",
    ),
    "tgamma": (gamma, "-2.5; 1e-9; 4.2; 150."),
    "lgamma": (lambda x: log(abs(gamma(x))), "-2.5; " + POSITIVE),
    "digamma": (mp.digamma, "-2.3; " + POSITIVE),
    "trigamma": (lambda x: mp.psi(1, x), "-2.3; " + POSITIVE),
    "lmgamma": (lambda n, x: n * (n - 1) * log(pi) / 4 + sum(loggamma(x - j / 2) for j in range(n)), "3 2.5"),
    "gamma_p": (gamma_p, "0.5 1e-9; 3. 2.; 3. 9.; 200. 50."),
    "gamma_q": (gamma_q, "0.01 0.5; 3. 2.; 3. 300."),
    "beta": (mp.beta, "0.5 2.; 30. 40."),
    "lbeta": (lambda a, b: log(mp.beta(a, b)), "1e-9 2.; 3. 3.; 2.5 1e12; 101. 0.5; 1e6 3e6"),
    "inc_beta": (inc_beta, "2. 3. 0.2; 0.5 0.5 0.999; 40. 2. 0.01"),
    "inv_inc_beta": (
        lambda a, b, p: expit(invert(lambda u: inc_beta(a, b, expit(u)), p, -200, 100)),
        "2. 3. 0.2; 0.1 5. 1e-6; 50. 2. 0.9; 0.2 0.2 0.6",
    ),
    "choose": (binomial, "5 2; 3 7; 66 33"),
    "lchoose": (lambda n, k: log(binomial(n, k)), "5.5 2.; 10. 5.; 7. 0.; 1e12 3.; 1e6 999998."),
    "rising_factorial": (mp.rf, "2.5 3; -2. 4; 1.5 0; 3 4"),
    "falling_factorial": (mp.ff, "2.5 3; 2. 4; 6 3"),
    "log_rising_factorial": (lambda x, n: log(mp.rf(x, n)), "2.5 3.5; 1e12 4.; 150. -120."),
    "log_falling_factorial": (lambda x, n: log(mp.ff(x, n)), "5.5 3.5; 1e12 4."),
    "bessel_first_kind": (mp.besselj, "0 1.5; 3 -7.; -1 40.; 1 0."),
    "bessel_second_kind": (mp.bessely, "0 1.5; 3 7.; -1 40."),
    "modified_bessel_first_kind": (mp.besseli, "0 1.5; 3 -7.; -1 40.; 1 0."),
    "modified_bessel_second_kind": (mp.besselk, "0 1.5; 3 7.; -1 40."),
    "log_modified_bessel_first_kind": (
        lambda v, x: log(mp.besseli(v, x)),
        "0.5 1e-3; 2. 9.; 1.5 60.; 40. 900.; 300. 2.; 3. 1e6; -0.5 0.9; -0.999 1e-3; -1. 2.; -0.7 80.",
    ),
    "hypergeometric_1F0": (lambda a, z: (1 - z) ** -a, "1.5 0.3"),
    "hypergeometric_2F1": (
        mp.hyp2f1,
        (
            "1.5 0.7 2.2 0.6; 1.5 0.7 2.2 -4.; -2. 1.5 3. 0.5; 1. 2. 3. 0.; 1. 1. 2. 0.9999999999; 0.3 1.2 4.1 0.999999;"
            "2. 3. 4. 0.99999; -5.5 2. 2. 0.9999; 1. 1. -50.5 0.99; 1. 2. 3. -1e9; 0.5 0.5 1.5 -1e30"
        ),
    ),
}


def gamma_family(shape: Formula, scaled: Formula, is_inverse: bool, points: str) -> tuple[Any, ...]:
    """A distribution in which `scaled`, a multiple of the outcome or of its inverse, is gamma with rate 1."""
    tails = [lambda y, *p: gamma_p(shape(*p), scaled(y, *p)), lambda y, *p: gamma_q(shape(*p), scaled(y, *p))]

    def density(y: Any, *p: Any) -> Any:
        return scaled(y, *p) ** shape(*p) * exp(-scaled(y, *p)) / (y * gamma(shape(*p)))

    return (density, *(tails[::-1] if is_inverse else tails), points)


def symmetric(density: Formula, cdf: Formula, points: str) -> tuple[Any, ...]:
    """A location and scale family, in which a change of sign of any slant gives the other tail."""
    return (
        lambda y, mu, sigma, *p: density((y - mu) / sigma, *p) / sigma,
        lambda y, mu, sigma, *p: cdf((y - mu) / sigma, *p),
        lambda y, mu, sigma, *p: cdf((mu - y) / sigma, *(-slant for slant in p)),
        points,
    )


def by_hazard(hazard: Formula, points: str, is_reversed: bool = False) -> tuple[Any, ...]:
    """A distribution from minus the log of its upper tail, or of its lower tail if it is reversed."""
    tails = [lambda *p: -mp.expm1(-hazard(*p)), lambda *p: exp(-hazard(*p))]

    def density(y: Any, *p: Any) -> Any:
        return abs(mp.diff(lambda x: hazard(x, *p), y)) * exp(-hazard(y, *p))

    return (density, *(tails[::-1] if is_reversed else tails), points)


def counts(mass: Formula, points: str, first: int = 0) -> tuple[Any, ...]:
    def cdf(n: int, *p: Any) -> Any:
        return sum(mass(k, *p) for k in range(first, n + 1))

    return (mass, cdf, lambda *p: mp.chop(1 - cdf(*p), 1e-140), points)


def beta_family(shapes: Formula, points: str) -> tuple[Any, ...]:
    return (
        lambda y, *p: y ** (shapes(*p)[0] - 1) * (1 - y) ** (shapes(*p)[1] - 1) / mp.beta(*shapes(*p)),
        lambda y, *p: inc_beta(shapes(*p)[0], shapes(*p)[1], y),
        lambda y, *p: inc_beta(shapes(*p)[1], shapes(*p)[0], 1 - y),
        points,
    )


def negative_binomial(n: int, mu: Any, phi: Any) -> Any:
    return binomial(n + phi - 1, n) * (mu / (mu + phi)) ** n * (phi / (mu + phi)) ** phi


def beta_neg_binomial(n: int, r: Any, a: Any, b: Any) -> Any:
    return binomial(n + r - 1, n) * mp.beta(a + r, b + n) / mp.beta(a, b)


def exp_mod_excess(y: Any, mu: Any, sigma: Any, rate: Any) -> Any:
    return exp(rate * (mu - y) + (rate * sigma) ** 2 / 2) * ncdf((y - mu) / sigma - rate * sigma)


def laplace_cdf(z: Any, tau: Any) -> Any:
    return tau * exp(2 * (1 - tau) * z) if z < 0 else 1 - (1 - tau) * exp(-2 * tau * z)


SCALED = "0.3 1.2 0.7; 2.5 1.2 0.7; -20. 0.5 1.5; 14. 0.5 1.5; -110. 0. 1.; 3e4 0.5 2."
# The density, the lower tail, the upper tail, and the points.
DISTRIBUTIONS: dict[str, tuple[Any, ...]] = {
    "normal": symmetric(npdf, ncdf, SCALED + "; 1. 1. 2.; -30.5 0. 1.; 29.5 0. 1."),
    "std_normal": (npdf, ncdf, lambda y: ncdf(-y), "-45.; 0.3; 12."),
    "cauchy": symmetric(lambda z: 1 / (pi * (1 + z * z)), lambda z: mp.atan2(1, -z) / pi, SCALED + "; 1. 1. 2."),
    "logistic": symmetric(lambda z: expit(z) * expit(-z), expit, SCALED + "; 1. 1. 2."),
    "double_exponential": symmetric(lambda z: exp(-abs(z)) / 2, lambda z: laplace_cdf(z, 0.5), SCALED),
    "skew_normal": symmetric(
        lambda z, alpha: 2 * npdf(z) * ncdf(alpha * z),
        skew_normal_cdf,
        "0.3 1.2 0.7 2.; 2. 1.2 0.7 -1.5; -6. 0. 1. 3.; -9. 0. 1. -2.; 0.01 0. 1. 20.; 1. 1. 2. 0.; 45. 0. 1. 0.5",
    ),
    "skew_double_exponential": (
        lambda y, mu, sigma, tau: mp.diff(lambda x: laplace_cdf((x - mu) / sigma, tau), y),
        lambda y, mu, sigma, tau: laplace_cdf((y - mu) / sigma, tau),
        lambda y, mu, sigma, tau: laplace_cdf((mu - y) / sigma, 1 - tau),
        "0.3 1.2 0.7 0.2; 2.5 1.2 0.7 0.9; -900. 0. 1. 0.3; 60. 0. 1. 0.6",
    ),
    "student_t": (
        lambda y, nu, mu, s: (1 + ((y - mu) / s) ** 2 / nu) ** (-(nu + 1) / 2) / (s * sqrt(nu) * mp.beta(nu / 2, 0.5)),
        lambda y, nu, mu, s: student_cdf((y - mu) / s, nu),
        lambda y, nu, mu, s: student_cdf((mu - y) / s, nu),
        "0.3 3. 1.2 0.7; 1. 4. 1. 2.; 1e-6 2. 0. 1.; 1e9 0.5 0. 1.; -12. 201. 0. 1.; 2.5 1e4 0. 1.; 1.5 1e13 0. 1.",
    ),
    "exp_mod_normal": (
        lambda y, mu, sigma, rate: rate * exp_mod_excess(y, mu, sigma, rate),
        lambda y, mu, sigma, rate: ncdf((y - mu) / sigma) - exp_mod_excess(y, mu, sigma, rate),
        lambda y, mu, sigma, rate: ncdf((mu - y) / sigma) + exp_mod_excess(y, mu, sigma, rate),
        (
            "0.3 1.2 0.7 2.; -8. 0. 1. 3.; -45. 0. 1. 2.; 900. 0. 1. 1.5; 0.5 0. 1. 1e5; 4. 0. 0.1 0.5;"
            "1e-17 0. 1e-17 2.; -3e-9 0. 1e-9 2.; -0.5 0. 1e-9 2.; 0.5 0. 1e-9 2.; 0.05 0. 0.01 1.9"
        ),
    ),
    "gumbel": by_hazard(lambda y, mu, b: exp((mu - y) / b), "0.3 1.2 0.7; -5. 0. 1.; 30. 0. 1.; 900. 0. 1.", True),
    "lognormal": (
        lambda y, mu, sigma: npdf(log(y), mu, sigma) / y,
        lambda y, mu, sigma: ncdf(log(y), mu, sigma),
        lambda y, mu, sigma: ncdf(-log(y), -mu, sigma),
        "0.3 1.2 0.7; 1e-30 0. 1.; 1e6 0.5 0.2",
    ),
    "loglogistic": (
        lambda y, a, b: b / y * (y / a) ** b / (1 + (y / a) ** b) ** 2,
        lambda y, a, b: 1 / (1 + (y / a) ** -b),
        lambda y, a, b: 1 / (1 + (y / a) ** b),
        "0.3 1.2 0.7; 1e-9 2. 50.; 1e6 0.5 3.",
    ),
    "exponential": by_hazard(lambda y, rate: y * rate, "0.3 1.2; 1e-20 2.; 900. 3."),
    "rayleigh": by_hazard(lambda y, sigma: (y / sigma) ** 2 / 2, "0.3 1.2; 1e-20 2.; 90. 3."),
    "weibull": by_hazard(lambda y, a, s: (y / s) ** a, "0.3 1.2 0.7; 2. 1. 3.; 1e-9 50. 2.; 90. 2. 1.5"),
    "frechet": by_hazard(lambda y, a, s: (y / s) ** -a, "0.3 1.2 0.7; 1e9 50. 2.; 0.02 2. 1.5", True),
    "pareto": by_hazard(lambda y, low, a: a * log(y / low), "2. 1.2 0.7; 1.0000001 1. 3.; 1e20 2. 50."),
    "pareto_type_2": by_hazard(lambda y, mu, s, a: a * log1p((y - mu) / s), "2. -1. 1.2 0.7; 1e-12 0. 1. 3."),
    "gamma": gamma_family(
        lambda a, _: a,
        lambda y, _, rate: y * rate,
        False,
        "0.3 1.2 0.7; 2. 1. 3.; 30. 45. 1.6; 30. 2. 33.; 1e-9 40. 1.; 0.5 0.01 1.; 1e-3 0.001 0.001; 510. 500. 1.",
    ),
    "inv_gamma": gamma_family(lambda a, _: a, lambda y, _, s: s / y, True, "0.3 1.2 0.7; 1e-3 2. 3.; 1e9 40. 1."),
    "chi_square": gamma_family(lambda nu: nu / 2, lambda y, _: y / 2, False, "0.3 1.; 5. 2.; 2000. 7."),
    "inv_chi_square": gamma_family(lambda nu: nu / 2, lambda y, _: 0.5 / y, True, "0.3 1.; 1e-4 7."),
    "scaled_inv_chi_square": gamma_family(
        lambda nu, _: nu / 2, lambda y, nu, s: nu * s * s / (2 * y), True, "0.3 3. 0.7; 1e6 7. 2."
    ),
    "beta": beta_family(
        lambda a, b: (a, b),
        "0.3 1.2 0.7; 0.4 1. 1.; 0.75 2.5 40.; 0.75 2.5 900.; 1e-30 30. 2.; 0.999999 0.01 0.02; 0.41 400. 600.; "
        "5e-10 3. 1e10",
    ),
    "beta_proportion": beta_family(lambda mu, k: (mu * k, (1 - mu) * k), "0.3 0.6 5.; 0.9 0.1 800."),
    "uniform": (
        lambda _, a, b: 1 / (b - a),
        lambda y, a, b: (y - a) / (b - a),
        lambda y, a, b: (b - y) / (b - a),
        "0.3 -1. 2.; 1e-12 0. 3.",
    ),
    "von_mises": (
        von_mises_density,
        von_mises_cdf,
        lambda y, mu, kappa: von_mises_cdf(-y, -mu, kappa),
        "0.3 1.2 0.7; -3. 0. 1e-3; 2. 0.5 30.; -0.05 0. 400.; 1. 1. 2.; -2. 2.8 9.; 1. -7. 20.",
    ),
    "wiener": (
        wiener_density,
        None,
        None,
        "0.8 1.5 0.3 0.4 0.7; 0.31 2. 0.3 0.5 -1.; 9. 1. 0.2 0.8 2.; 0.61 1. 0.2 0.1 0.",
    ),
    "bernoulli": counts(lambda n, p: p if n else 1 - p, "0 0.3; 1 0.3; 0 1e-20"),
    "bernoulli_logit": (lambda n, x: expit(x if n else -x), None, None, "0 0.3; 1 0.; 1 21.; 1 -900.; 0 900.; 1 900."),
    "binomial": counts(
        lambda n, total, p: binomial(total, n) * p**n * (1 - p) ** (total - n),
        "2 7 0.3; 0 5 1e-20; 6 7 0.9; 3 900 0.7; 60 100 0.05; 2 1000000000 1e-9",
    ),
    "binomial_logit": (
        lambda n, total, x: binomial(total, n) * expit(x) ** n * expit(-x) ** (total - n),
        None,
        None,
        "2 7 0.3; 2 5 0.; 5 5 21.; 2 5 900.; 5 5 -900.; 0 0 1.",
    ),
    "beta_binomial": counts(
        lambda n, total, a, b: binomial(total, n) * mp.beta(n + a, total - n + b) / mp.beta(a, b),
        "2 7 1.2 0.7; 0 5 1e-3 2.; 3 10 2e11 3e11; 55 60 1. 90.",
    ),
    "hypergeometric": (
        lambda n, total, a, b: binomial(a, n) * binomial(b, total - n) / binomial(a + b, total),
        None,
        None,
        "2 5 6 9; 0 3 10 1000000",
    ),
    "discrete_range": counts(lambda n, low, high: mp.mpf(low <= n <= high) / (high - low + 1), "3 2 7"),
    "poisson": counts(lambda n, rate: rate**n * exp(-rate) / gamma(n + 1), "2 1.2; 0 1e-20; 3 900.; 60 2.; 200 190."),
    "poisson_log": (lambda n, x: exp(n * x - exp(x)) / gamma(n + 1), None, None, "2 0.3; 0 -900.; 3 -900.; 5 30."),
    "neg_binomial": counts(lambda n, a, b: negative_binomial(n, a / b, a), "2 1.2 0.7; 0 3. 1e-9; 4 5e11 1e11"),
    "neg_binomial_2": counts(negative_binomial, "2 1.2 0.7; 0 3. 1e-3; 7 12. 99.; 7 12. 101.; 60 2. 1e5; 7 12. 1e16"),
    "neg_binomial_2_log": (
        lambda n, x, phi: negative_binomial(n, exp(x), phi),
        None,
        None,
        "2 0.3 0.7; 140 2.5 1e5; 7 2.5 1e16; 3 900. 2.; 3 -900. 2.",
    ),
    "beta_neg_binomial": counts(beta_neg_binomial, "2 1.5 2.5 0.7; 40 3. 30. 2.; 0 20. 1. 50.; 30 2. 2. 1."),
    "yule_simon": counts(lambda n, a: a * mp.beta(n, a + 1), "1 0.7; 4 2.5; 300 12.", 1),
}


def log_tail(tail: Formula, other: Formula) -> Formula:
    def formula(*arguments: Any) -> Any:
        probability = tail(*arguments)
        return log(probability) if probability < 0.61 else log1p(-other(*arguments))

    return formula


def entries() -> Iterator[tuple[str, Formula, str]]:
    for name, (formula, points) in FUNCTIONS.items():
        yield name, formula, points
    for name, (density, lower, upper, points) in DISTRIBUTIONS.items():
        suffix = "_lpmf" if points.split()[0].isdigit() else "_lpdf"
        yield name + suffix, lambda *arguments, density=density: log(density(*arguments)), points
        if lower:
            yield name + "_cdf", lower, points.split(";")[0]
            yield name + "_lcdf", log_tail(lower, upper), points
            yield name + "_lccdf", log_tail(upper, lower), points


def row(formula: Formula, point: list[str]) -> list[float]:
    arguments = [int(text) if text.lstrip("-").isdigit() else mp.mpf(float(text)) for text in point]
    numbers = [formula(*arguments)]
    for k, x in enumerate(arguments):
        if not isinstance(x, int):
            step = (abs(x) or 1) * mp.mpf(1e-30)
            left, right = (formula(*arguments[:k], x + side, *arguments[k + 1 :]) for side in (-step, step))
            numbers.append((right - left) / (2 * step))
    return [float(mp.re(number)) for number in numbers]


def main() -> None:
    lines = []
    for name, formula, points in entries():
        for point in map(str.split, points.split(";")):
            numbers = row(formula, point)
            # A tail that is empty has no derivative, and is tested with the other edges.
            if numbers[0] > -1e300:
                lines.append(" ".join([name, *point, "=", *(f"{number:.15g}" for number in numbers)]))
    Path(__file__).with_name("table.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
