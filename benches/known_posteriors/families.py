"""Models as users write them. Each is simulated and solved in standard units, then moved to the case's own."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from exact import Array, Axis, Density, Gaussian, Truth, closed, integrate
from scipy import stats
from scipy.special import betaln, expit, gammaln, softmax

T = TypeVar("T")


class Case:
    """Model number `number`, which fixes its family, form, units and data."""

    def __init__(self, number: int) -> None:
        self.number, self.rng = number, np.random.default_rng(number)
        self.unit = 10.0 ** self.pick(0, int(self.rng.integers(-3, 4)), int(self.rng.integers(-12, 13)))
        self.zero = self.unit * self.pick(0, 0, 0, 10, -1e3, 1e6)
        self.notes: list[str] = []
        self.text = ""
        self.data: dict[str, Any] = {}
        family = FAMILIES[number % len(FAMILIES)]
        self.family, self.truths = family.__name__, family(self)

    def pick(self, *options: T) -> T:
        return options[self.rng.integers(len(options))]

    def form(self, *options: str) -> str:
        self.notes.append(self.pick(*options))
        return self.notes[-1]

    def size(self, name: str, low: int, high: int) -> int:
        size: int = round(low * (high / low) ** self.rng.random())
        self.notes.append(f"{name}={size}")
        return size

    def scaled(self, values: Any) -> Any:
        self.notes.append(f"unit {self.unit:g}")
        return self.unit * values

    def placed(self, values: Any) -> Any:
        self.notes.append(f"offset {self.zero:g}")
        return self.zero + self.scaled(values)

    def normal(self, sd: float) -> str:
        return f"normal({self.zero:.15g}, {sd * self.unit:.15g})"

    def scale_prior(self) -> tuple[str, Callable[[Array], Array]]:
        width = self.pick(1, 2.5, 10)
        return {
            "half-normal": (f"normal(0, {width * self.unit:g})", lambda x: -((x / width) ** 2) / 2),
            "half-Cauchy": (f"cauchy(0, {width * self.unit:g})", lambda x: -np.log1p((x / width) ** 2)),
            "exponential": (f"exponential({1 / width / self.unit:g})", lambda x: -x / width),
        }[self.form("half-normal", "half-Cauchy", "exponential")]

    def location(self, column: str) -> Axis:
        return Axis(column, "real", self.unit, self.zero)

    def scale(self, column: str) -> Axis:
        return Axis(column, "positive", self.unit)

    def write(self, parameters: str, model: str, derived: str = "", **data: Any) -> None:
        """Declares the data from their types and shapes, and lays the program out a statement to a line."""
        self.data, declared = {name: np.asarray(value).tolist() for name, value in data.items()}, ""
        for name, value in data.items():
            shape = ", ".join(next(key for key in data if self.data[key] == size) for size in np.shape(value))
            whole = np.asarray(value).dtype.kind == "i"
            kinds = ("int", f"array[{shape}] int") if whole else ("real", f"vector[{shape}]", f"matrix[{shape}]")
            declared += f"{kinds[np.ndim(value)]} {name};"
        blocks = {"data": declared, "parameters": parameters, "transformed parameters": derived, "model": model}
        for block, body in blocks.items():
            lines = "".join(f"  {line.strip()};\n" for line in body.split(";") if line.strip())
            self.text += f"{block} {{\n{lines}}}\n" if lines else ""


def log_normal(x: Any, variance: Any) -> Array:
    return np.asarray(-(x**2 / variance + np.log(variance)) / 2)


def linear(c: Case) -> list[Truth]:
    k, prior = c.size("K", 1, 30), c.form("flat", "conjugate", "independent")
    n, kind = c.size("N", k + 4, 3000), c.form("standard", "correlated", "years", "Julian dates")
    x = c.rng.normal(size=(n, k)) + (kind == "correlated") * c.pick(2, 20) * c.rng.normal(size=(n, 1))
    x[:, 0] = {"years": 2000 + 10 * x[:, 0], "Julian dates": 2_460_000 + 100 * x[:, 0]}.get(kind, x[:, 0])
    y = (x - x.mean(axis=0)) / x.std(axis=0) @ c.rng.normal(size=k) + c.rng.normal(size=n)
    # The intercept's prior must allow for extrapolation to x = 0.
    widths = np.array([np.ceil(10 + 5 * abs(x[:, 0].mean()) / x[:, 0].std())] + [5] * k)
    text, log_prior = c.scale_prior() if prior == "independent" else ("", np.zeros_like)
    priors = {
        "flat": "",
        "conjugate": f"""sigma2 ~ inv_gamma(2, {c.unit**2:g});
            alpha ~ normal({c.zero:.15g}, {widths[0]} * sigma); beta ~ normal(0, 5 * sigma);""",
        "independent": f"sigma ~ {text}; alpha ~ {c.normal(widths[0])}; beta ~ normal(0, {5 * c.unit:g});",
    }
    noise, derived = ("sigma2", "real sigma = sqrt(sigma2)") if prior == "conjugate" else ("sigma", "")
    model = priors[prior] + "y ~ normal(alpha + X * beta, sigma)"
    c.write(f"real alpha; vector[K] beta; real<lower=0> {noise}", model, derived, N=n, K=k, X=x, y=c.placed(y))
    # Along the singular vectors the coefficients are independent given sigma.
    left, d, right = np.linalg.svd(np.column_stack([np.ones(n), x]) * widths, full_matrices=False)
    fitted, back = left.T @ y, right * widths
    residual = ((y - left @ fitted) ** 2).sum()

    def density(sigma: Array) -> Density:
        noise = sigma[:, None] ** 2
        ridge = {"flat": 0 * noise, "conjugate": 1 + 0 * noise, "independent": noise}[prior]
        log = -n * np.log(sigma) - residual / 2 / sigma**2 + log_prior(sigma)
        log += (np.log(noise / (d**2 + ridge)) - fitted**2 * ridge / noise / (d**2 + ridge)).sum(axis=1) / 2
        if prior == "conjugate":
            log -= (k + 6) * np.log(sigma) + 1 / sigma**2
        mean, variance = d * fitted / (d**2 + ridge) @ back, noise / (d**2 + ridge) @ back**2
        columns = {0: "alpha", 1: "beta.1", k: f"beta.{k}"}.items()
        return log, [Gaussian(name, mean[:, i], variance[:, i], c.unit, c.zero * (i == 0)) for i, name in columns]

    return integrate(density, c.scale("sigma"))


def glm(c: Case) -> list[Truth]:
    n, logistic = c.size("N", 3, 3000), c.form("logistic", "Poisson") == "logistic"
    kind, doses = c.form("no predictor", "centred", "years"), np.arange(-5, 6) / 5
    dose = c.rng.integers(len(doses), size=n)
    eta = c.rng.normal(0, 1.5) + c.rng.normal() * doses[dose] * (kind != "no predictor")
    y = c.rng.binomial(1, expit(eta)) if logistic else c.rng.poisson(np.exp(eta))
    rows, totals = np.bincount(dose, minlength=len(doses)), np.bincount(dose, y, len(doses))
    centre, step, width = (2015, 5.0, 2000) if kind == "years" else (0, c.unit, 5)

    # The grid is over the predictor at the middle dose, which unlike alpha is not tied to the slope.
    def density(middle: Array, slope: Any = 0.0) -> Density:
        log = log_normal(middle - slope * centre / step, width**2) + log_normal(slope, 2.5**2)
        for x, count, total in zip(doses, rows, totals, strict=True):
            eta = middle + slope * x
            log = log + total * eta - count * (np.logaddexp(0, eta) if logistic else np.exp(eta))
        return log, []

    model = f"alpha ~ normal(0, {width}); y ~ {'bernoulli_logit' if logistic else 'poisson_log'}"
    if kind == "no predictor":
        c.write("real alpha", model + "(alpha)", N=n, y=y)
        return integrate(density, Axis("alpha"))
    model = f"beta ~ normal(0, {2.5 / step:g}); {model}(alpha + beta * x)"
    x = centre + step * doses[dose] if centre else c.scaled(doses[dose])
    c.write("real alpha; real beta", model, f"real middle = alpha + beta * {centre}", N=n, x=x, y=y)
    return integrate(density, Axis("middle"), Axis("beta", unit=1 / step))


def location_scale(c: Case, y: Array, likelihood: str, kernel: Callable[[Array], Array]) -> list[Truth]:
    text, log_prior = c.scale_prior()
    model = f"mu ~ {c.normal(10)}; sigma ~ {text}; {likelihood}"
    c.write("real mu; real<lower=0> sigma", model, N=len(y), y=c.placed(y))

    def density(mu: Array, sigma: Array) -> Density:
        log = log_normal(mu, 100) + log_prior(sigma) - len(y) * np.log(sigma)
        return log + sum(kernel((value - mu) / sigma) for value in y), []

    return integrate(density, c.location("mu"), c.scale("sigma"))


def student_t(c: Case) -> list[Truth]:
    nu = c.size("nu", 2, 10)
    y = c.rng.standard_t(nu, c.size("N", 3, 500))
    return location_scale(c, y, f"y ~ student_t({nu}, mu, sigma)", lambda z: -(nu + 1) / 2 * np.log1p(z**2 / nu))


def outliers(c: Case) -> list[Truth]:
    n = c.size("N", 5, 300)
    y = c.rng.normal(size=n) * np.where(c.rng.random(n) < 0.1, 10, 1)
    text = "for (n in 1:N) target += log_mix(0.1, normal_lpdf(y[n] | mu, 10 * sigma), normal_lpdf(y[n] | mu, sigma))"
    return location_scale(c, y, text, lambda z: np.logaddexp(log_normal(z, 100), np.log(9) + log_normal(z, 1)))


def normal_groups(c: Case) -> list[Truth]:
    j, known = c.size("J", 3, 150), c.form("known noise", "unknown noise") == "known noise"
    spread, centred = c.pick(0.05, 0.3, 1, 5), c.form("centred", "non-centred") == "centred"
    c.notes.append(f"tau={spread}")
    counts = c.rng.integers(2, c.pick(4, 10, 30), size=j)
    group = np.repeat(np.arange(j), counts)
    y = c.rng.normal(0, spread, j)[group] + c.rng.normal(size=len(group))
    means = np.bincount(group, y) / counts
    within, (text, log_prior) = ((y - means[group]) ** 2).sum(), c.scale_prior()

    def density(tau: Array, sigma: Any = 1.0) -> Density:
        noise = np.asarray(sigma)[..., None] ** 2 / counts
        variance = tau[..., None] ** 2 + noise
        precision = 1 / 100 + (1 / variance).sum(axis=-1)
        mu = (means / variance).sum(axis=-1) / precision
        log = log_normal(means - mu[..., None], variance).sum(axis=-1) + log_normal(mu, 100) - np.log(precision) / 2
        log += log_prior(tau) + log_prior(sigma) - (len(y) - j) * np.log(sigma) - within / 2 / sigma**2
        pull = noise[..., 0] / variance[..., 0]
        first = means[0] + pull * (mu - means[0]), pull * tau**2 + pull**2 / precision
        return log, [Gaussian("mu", mu, 1 / precision, c.unit, c.zero), Gaussian("theta.1", *first, c.unit, c.zero)]

    parameters = f"real mu; real<lower=0> tau; vector[J] {'theta' if centred else 'z'};"
    derived = "" if centred else "vector[J] theta = mu + tau * z"
    model = f"mu ~ {c.normal(10)}; tau ~ {text}; {'theta ~ normal(mu, tau)' if centred else 'z ~ std_normal()'};"
    if known:
        c.write(parameters, model + "y ~ normal(theta, se)", derived, J=j, y=c.placed(means), se=c.unit / counts**0.5)
        return integrate(density, c.scale("tau"))
    model += f"sigma ~ {text}; y ~ normal(theta[group], sigma)"
    c.write(parameters + "real<lower=0> sigma", model, derived, N=len(y), J=j, group=group + 1, y=c.placed(y))
    return integrate(density, c.scale("tau"), c.scale("sigma"))


def beta_binomial(c: Case) -> list[Truth]:
    j, share, strength = c.size("J", 3, 150), c.pick(0.05, 0.3, 0.5), c.size("kappa", 3, 100)
    n = c.rng.integers(3, c.size("trials", 5, 1000), size=j)
    y = c.rng.binomial(n, c.rng.beta(share * strength, (1 - share) * strength, j))
    parameters = "real<lower=0, upper=1> phi; real<lower=0> kappa; vector<lower=0, upper=1>[J] theta"
    model = "phi ~ beta(2, 2); kappa ~ gamma(2, 0.05); theta ~ beta(phi * kappa, (1 - phi) * kappa);"
    c.write(parameters, model + "y ~ binomial(n, theta)", J=j, n=n, y=y)

    def density(phi: Array, kappa: Array) -> Density:
        a, b = phi * kappa, (1 - phi) * kappa
        log = np.log(a * (1 - phi)) - 0.05 * kappa - j * betaln(a, b)
        return log + sum(betaln(a + hits, b + misses) for hits, misses in zip(y, n - y, strict=True)), []

    return integrate(density, Axis("phi", "fraction"), Axis("kappa", "positive"))


def gamma_poisson(c: Case) -> list[Truth]:
    j, alike = c.size("J", 3, 150), c.size("shape", 1, 30)
    time = c.rng.uniform(0.2, 2, j) * c.size("events", 1, 300)
    y = c.rng.poisson(time * c.rng.gamma(alike, 1 / alike, j))
    parameters = "real<lower=0> shape; real<lower=0> mu; vector<lower=0>[J] rate"
    model = f"shape ~ gamma(2, 0.2); mu ~ exponential({c.unit / 2:g}); rate ~ gamma(shape, shape / mu);"
    c.write(parameters, model + "y ~ poisson(rate .* time)", J=j, time=c.scaled(time), y=y)

    def density(shape: Array, mu: Array) -> Density:
        log = np.log(shape) - 0.2 * shape - mu / 2 + j * (shape * np.log(shape / mu) - gammaln(shape))
        terms = (gammaln(shape + k) - (shape + k) * np.log(shape / mu + t) for k, t in zip(y, time, strict=True))
        return log + sum(terms), []

    return integrate(density, Axis("shape", "positive"), Axis("mu", "positive", 1 / c.unit))


def mixture(c: Case) -> list[Truth]:
    ordered = c.form("ordered means", "unknown weight") == "ordered means"
    # Overlap would put mass on the edge of the ordered region, where a grid converges slowly.
    n, gap = (c.size("N", 30, 300), c.size("gap", 4, 10)) if ordered else (c.size("N", 3, 300), c.size("gap", 1, 6))
    weight = c.pick(0.3, 0.5)
    y = c.rng.normal(size=n) + gap * (np.arange(n) >= weight * n)
    mix = "for (n in 1:N) target += log_mix(w, normal_lpdf(y[n] | {}, sigma), normal_lpdf(y[n] | {}, sigma))"
    data = {"N": n, "y": c.placed(y), "sigma": c.unit}

    def likelihood(w: Any, one: Any, other: Any) -> Any:
        return sum(np.logaddexp(np.log(w) - (v - one) ** 2 / 2, np.log1p(-w) - (v - other) ** 2 / 2) for v in y)

    def of_means(low: Array, high: Array) -> Density:
        return np.where(low < high, likelihood(weight, low, high) - (low**2 + high**2) / 200, -np.inf), []

    def of_weight(w: Array, mu: Array) -> Density:
        return likelihood(w, 0, mu) + np.log(w * (1 - w)) + log_normal(mu, 100), []

    if ordered:
        c.write("ordered[2] mu", f"mu ~ {c.normal(10)}; {mix.format('mu[1]', 'mu[2]')}", w=weight, **data)
        return integrate(of_means, c.location("mu.1"), c.location("mu.2"))
    model = f"w ~ beta(2, 2); mu ~ {c.normal(10)}; {mix.format('background', 'mu')}"
    c.write("real<lower=0, upper=1> w; real mu", model, background=float(c.zero), **data)
    return integrate(of_weight, Axis("w", "fraction"), c.location("mu"))


def squared(c: Case) -> list[Truth]:
    n, root, lean = c.size("N", 3, 1000), c.size("root", 2, 6), c.pick(0, 0.5, 1.5)
    y = c.rng.normal(root**2, 1, n)
    model = f"mu ~ normal({lean * c.unit:g}, {3 * c.unit:g}); y ~ normal(square(mu), {c.unit**2:g})"
    c.write("real mu", model, N=n, y=c.scaled(y) * c.unit)
    # A grid centred on one mode could step over the other. This even one has over 60 nodes to the narrowest sd.
    mu = np.linspace(-8, 8, 400_001)
    weight = softmax(log_normal(mu - lean, 9) + log_normal(mu**2 - y.mean(), 1 / n))
    return closed("mu", lambda p: c.unit * np.interp(p, weight.cumsum() - weight / 2, mu))


def autoregression(c: Case) -> list[Truth]:
    n, memory, (text, log_prior) = c.size("N", 5, 3000), c.pick(-0.7, 0, 0.5, 0.9, 0.99), c.scale_prior()
    c.notes.append(f"phi={memory}")
    y = c.rng.normal(size=n)
    for t in range(1, n):
        y[t] += memory * y[t - 1]
    model = f"mu ~ {c.normal(10)}; sigma ~ {text}; y[2:N] ~ normal(mu + phi * (y[1:(N - 1)] - mu), sigma)"
    c.write("real mu; real<lower=-1, upper=1> phi; real<lower=0> sigma", model, N=n, y=c.placed(y))

    def density(fraction: Array, sigma: Array) -> Density:
        phi = 2 * fraction - 1
        shocks = y[1:] - phi * y[:-1]
        mean, noise = shocks.mean(axis=1, keepdims=True), sigma**2 / (n - 1)
        log = log_prior(sigma) - (n - 2) * np.log(sigma) - shocks.var(axis=1, keepdims=True) / 2 / noise
        total = noise + 100 * (1 - phi) ** 2
        mu = Gaussian("mu", 100 * (1 - phi) * mean / total, 100 * noise / total, c.unit, c.zero)
        return log + log_normal(mean, total), [mu]

    return integrate(density, Axis("phi", "fraction", 2, -1), c.scale("sigma"))


def local_level(c: Case) -> list[Truth]:
    n, drift, (text, log_prior) = c.size("N", 5, 200), c.pick(0.05, 0.3, 1, 3), c.scale_prior()
    c.notes.append(f"tau={drift}")
    y = c.rng.normal(0, drift, n).cumsum() + c.rng.normal(size=n)
    if c.form("centred", "non-centred") == "centred":
        states, derived = "vector[N] level", ""
        model = f"level[1] ~ {c.normal(10)}; level[2:N] ~ normal(level[1:(N - 1)], tau);"
    else:
        states, derived = "real start; vector[N - 1] z", "vector[N] level = cumulative_sum(append_row(start, tau * z))"
        model = f"start ~ {c.normal(10)}; z ~ std_normal();"
    model += f"tau ~ {text}; sigma ~ {text}; y ~ normal(level, sigma)"
    c.write(f"real<lower=0> tau; real<lower=0> sigma; {states}", model, derived, N=n, y=c.placed(y))

    def kalman(tau: Array, sigma: Array) -> Density:
        log = log_prior(tau) + log_prior(sigma)
        mean, variance, ahead = np.zeros_like(log), np.zeros_like(log), np.full_like(log, 100)
        for value in y:
            total = ahead + sigma**2
            log += log_normal(value - mean, total)
            mean, variance = mean + ahead / total * (value - mean), ahead * sigma**2 / total
            ahead = variance + tau**2
        return log, [Gaussian(f"level.{n}", mean, variance, c.unit, c.zero)]

    return integrate(kalman, c.scale("tau"), c.scale("sigma"))


def sinusoid(c: Case) -> list[Truth]:
    n = c.size("N", 10, 200)
    t = np.sort(c.rng.uniform(0, c.size("span", 20, 100), n))
    y = c.pick(1, 3) * np.sin(2 * np.pi * (t / c.rng.uniform(6, 14) + c.rng.random())) + c.rng.normal(size=n)
    parameters = f"real<lower={5 * c.unit:g}, upper={15 * c.unit:g}> period; real a; real b"
    wave = "a * sin(2 * pi() * t / period) + b * cos(2 * pi() * t / period)"
    c.write(parameters, f"a ~ normal(0, 3); b ~ normal(0, 3); y ~ normal({wave}, 1)", N=n, t=c.scaled(t), y=y)

    def density(fraction: Array) -> Density:
        angle = 2 * np.pi * t / (5 + 10 * fraction[:, None])
        basis = np.stack([np.sin(angle), np.cos(angle)], axis=1)
        covariance, projected = np.linalg.inv(basis @ basis.swapaxes(1, 2) + np.eye(2) / 9), basis @ y
        mean = np.einsum("gij,gj->gi", covariance, projected)
        log = ((mean * projected).sum(axis=1) + np.log(np.linalg.det(covariance))) / 2
        return log, [Gaussian("a", mean[:, 0], covariance[:, 0, 0])]

    return integrate(density, Axis("period", "fraction", 10 * c.unit, 5 * c.unit))


def extreme_share(c: Case) -> list[Truth]:
    n, a = c.size("N", 3, 5000), float(c.form("0.5", "1", "2"))
    y = n * (c.form("no successes", "all successes") == "all successes")
    c.write("real<lower=0, upper=1> p", f"p ~ beta({a}, {a}); y ~ binomial(N, p)", N=n, y=y)
    return closed("p", stats.beta(a + y, a + n - y).ppf)


def no_events(c: Case) -> list[Truth]:
    # A shape of 0.01 puts a thousandth of the mass below the least double, and such a fit is rightly declined.
    n, a = c.size("N", 3, 1000), float(c.form("0.03", "0.1", "0.5"))
    time = c.scaled(c.rng.uniform(0.5, 2, n))
    model = f"rate ~ gamma({a}, {a * c.unit:g}); y ~ poisson(rate * time)"
    c.write("real<lower=0> rate", model, N=n, time=time, y=np.zeros(n, dtype=int))
    return closed("rate", stats.gamma(a, scale=1 / (a * c.unit + time.sum())).ppf)


def upper_limit(c: Case) -> list[Truth]:
    n, bound = c.size("N", 3, 3000), c.form("lower=max(y)", "lower=0")
    y = c.scaled(c.rng.uniform(0, 5, n))
    c.write(f"real<{bound}> theta", f"theta ~ pareto({c.unit / 100:g}, 1); y ~ uniform(0, theta)", N=n, y=y)
    return closed("theta", stats.pareto(n + 1, scale=max(y.max(), c.unit / 100)).ppf)


def shifted_exponential(c: Case) -> list[Truth]:
    n = c.size("N", 3, 3000)
    y = c.placed(c.rng.exponential(size=n))
    model = f"rate ~ gamma(2, {c.unit:g}); y - shift ~ exponential(rate)"
    c.write("real<upper=min(y)> shift; real<lower=0> rate", model, N=n, y=y)
    total = c.unit + (y - y.min()).sum()
    gap = stats.lomax(n + 1, scale=total / n)
    return closed("rate", stats.gamma(n + 1, scale=1 / total).ppf) + closed("shift", lambda p: y.min() - gap.isf(p))


def simplex(c: Case) -> list[Truth]:
    k, a = c.size("K", 3, 30), float(c.form("0.1", "0.5", "1", "2"))
    y = c.rng.multinomial(c.size("N", 3, 50), c.rng.dirichlet(np.ones(k)))
    c.write("simplex[K] p", f"p ~ dirichlet(rep_vector({a}, K)); y ~ multinomial(p)", K=k, y=y)
    margins = {i: stats.beta(a + y[i], (k - 1) * a + y.sum() - y[i]) for i in (0, int(y.argmax()), k - 1)}
    return [truth for i, margin in margins.items() for truth in closed(f"p.{i + 1}", margin.ppf)]


def undeclared_bounds(c: Case) -> list[Truth]:
    n, half = c.size("N", 3, 1000), c.size("half-width", 1, 100)
    y = c.rng.normal(half * (c.form("inside", "at the edge") == "at the edge"), 1, n)
    model = f"mu ~ uniform({c.zero - half * c.unit:.15g}, {c.zero + half * c.unit:.15g}); y ~ normal(mu, {c.unit:g})"
    c.write("real mu", model, N=n, y=c.placed(y))
    exact = stats.truncnorm((-half - y.mean()) * n**0.5, (half - y.mean()) * n**0.5, y.mean(), n**-0.5)
    return closed("mu", lambda p: c.zero + c.unit * exact.ppf(p))


# The families with the most forms come up more than once. Changing the list renumbers the models.
FAMILIES: list[Callable[[Case], list[Truth]]] = [
    *(linear, glm, student_t, normal_groups, beta_binomial, gamma_poisson, mixture, outliers, squared),
    *(autoregression, local_level, sinusoid, extreme_share, no_events, upper_limit, shifted_exponential),
    *(simplex, undeclared_bounds, linear, normal_groups),
]
