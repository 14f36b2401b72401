"""Prints src/math/simd/coefficients.rs, the approximations behind the SIMD kernels. Needs mpmath."""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 60
Function = Callable[[mp.mpf], mp.mpf]


def nodes(low: float, high: float, count: int = 60) -> list[mp.mpf]:
    return [low + (high - low) * mp.sin(mp.pi * (k + 0.5) / (2 * count)) ** 2 for k in range(count)]


def fit(name: str, note: str, function: Function, points: list[mp.mpf], top: int, bottom: int = 0) -> None:
    """A rational function of small relative error, by least squares reweighted with the last denominator."""
    values = [function(x) for x in points]
    denominator = [mp.mpf(1)]
    for _ in range(6 if bottom else 1):
        weights = [1 / (y * mp.polyval(denominator[::-1], x)) for x, y in zip(points, values, strict=True)]
        rows = [
            [w * x**k for k in range(top + 1)] + [-w * y * x**k for k in range(1, bottom + 1)]
            for x, y, w in zip(points, values, weights, strict=True)
        ]
        solution = list(
            mp.qr_solve(mp.matrix(rows), mp.matrix([w * y for y, w in zip(values, weights, strict=True)]))[0]
        )
        numerator, denominator = solution[: top + 1], [mp.mpf(1), *solution[top + 1 :]]
    error = max(
        abs(mp.polyval(numerator[::-1], x) / mp.polyval(denominator[::-1], x) / y - 1)
        for x, y in zip(points, values, strict=True)
    )
    print(f"\n/// {note}; relative error {float(error):.0e}.")
    parts = {"_NUMERATOR": numerator, "_DENOMINATOR": denominator} if bottom else {"": numerator}
    for suffix, part in parts.items():
        print(f"pub const {name}{suffix}: [f64; {len(part)}] = {[float(c) for c in part]};")


def stirling(w: mp.mpf) -> mp.mpf:
    x = 1 / mp.sqrt(w)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_tail(w: mp.mpf) -> mp.mpf:
    x = 1 / mp.sqrt(w)
    return (mp.log(x) - 0.5 / x - mp.digamma(x)) / w


def main() -> None:
    print("//! Made by scripts/fit_kernels.py. Coefficients are in order of rising power.")
    root = mp.findroot(mp.digamma, 1.5)
    print("\n/// The positive root of digamma, as a sum.")
    print(f"pub const DIGAMMA_ROOT: [f64; 2] = {[float(root), float(root - float(root))]};")
    one_to_eight = [mp.expm1(t) for t in nodes(0, 2.08)]
    positive = [4 * t / (1 - t) for t in nodes(0, 1)]
    fit(
        "EXP",
        "(exp(r) - 1 - r) / r^2 for |r| < log(2) / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        nodes(-0.347, 0.347),
        9,
    )
    fit(
        "LOG",
        "(2 atanh(s) / s - 2) / z in z = s^2 < 0.03",
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
        nodes(0, 0.0295),
        6,
    )
    fit(
        "LGAMMA",
        "lgamma(1 + t) / (t (t - 1)) for 0 < t < 7",
        lambda t: mp.loggamma(1 + t) / (t * (t - 1)),
        one_to_eight,
        9,
        10,
    )
    fit("STIRLING", "x times the remainder of Stirling's formula, in 1 / x^2 < 1 / 64", stirling, nodes(0, 1 / 64), 5)
    fit(
        "DIGAMMA",
        "digamma(1 + t) / (1 + t - root) for 0 < t < 7",
        lambda t: mp.digamma(1 + t) / (1 + t - root),
        one_to_eight,
        7,
        8,
    )
    fit("DIGAMMA_TAIL", "x^2 (log(x) - 1 / (2 x) - digamma(x)), in 1 / x^2 < 1 / 64", digamma_tail, nodes(0, 1 / 64), 5)
    fit("ERFCX", "exp(x^2) erfc(x) for x > 0", lambda x: mp.exp(x * x) * mp.erfc(x), positive, 10, 11)


if __name__ == "__main__":
    main()
