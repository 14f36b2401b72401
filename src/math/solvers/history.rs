//! The polynomials that stand for a solution between its steps, which a delay equation looks back on.

/// The solvers work on numbers in groups of this many, so that the compiler uses SIMD without remainder loops.
pub const LANES: usize = 4;
pub type Group = [f64; LANES];

#[inline(always)]
pub fn weighted_sum(weights: &[f64], terms: &[Group]) -> Group {
    let mut sum = [0.0; LANES];
    for (weight, term) in weights.iter().zip(terms) {
        sum = add_scaled(sum, *weight, *term);
    }
    sum
}

#[inline(always)]
pub fn add_scaled(base: Group, factor: f64, term: Group) -> Group {
    std::array::from_fn(|lane| base[lane] + factor * term[lane])
}

#[derive(Default)]
pub struct History {
    /// The start and the length of each step.
    spans: Vec<(f64, f64)>,
    /// For each step and each group, the coefficients of 1, x, x (1 - x), x^2 (1 - x) and so on.
    coefficients: Vec<Group>,
    groups: usize,
    terms: usize,
}

/// The solution at one time.
pub struct Moment<'a> {
    coefficients: &'a [Group],
    terms: usize,
    values: [f64; 8],
    slopes: [f64; 8],
}

impl History {
    pub fn reset(&mut self, groups: usize, terms: usize) {
        (self.groups, self.terms) = (groups, terms);
        self.truncate(0);
    }

    pub fn steps(&self) -> usize {
        self.spans.len()
    }

    pub fn bytes(&self) -> usize {
        self.steps() * self.groups * self.terms * size_of::<Group>()
    }

    pub fn truncate(&mut self, steps: usize) {
        self.spans.truncate(steps);
    }

    /// Adds a step, and gives the coefficients of each group to fill in.
    pub fn push(&mut self, start: f64, length: f64) -> impl Iterator<Item = &mut [Group]> {
        let (size, before) = (self.groups * self.terms, self.steps());
        self.spans.push((start, length));
        if self.coefficients.len() < (before + 1) * size {
            self.coefficients.resize((before + 1) * size, [0.0; LANES]);
        }
        self.coefficients[before * size..][..size].chunks_exact_mut(self.terms)
    }

    /// Extrapolates past the last step. `cursor` is the step from which to search, and becomes the one found.
    #[inline(always)]
    pub fn at(&self, time: f64, cursor: &mut usize) -> Moment<'_> {
        let mut step = (*cursor).min(self.steps() - 1);
        while step > 0 && time < self.spans[step].0 {
            step -= 1;
        }
        while step + 1 < self.steps() && time > self.spans[step + 1].0 {
            step += 1;
        }
        *cursor = step;
        let ((start, length), size) = (self.spans[step], self.groups * self.terms);
        let (x, rate) = ((time - start) / length, 1.0 / length);
        let (mut values, mut slopes) = ([1.0; 8], [0.0; 8]);
        for k in 1..8 {
            let (factor, change) = if k % 2 == 1 { (x, rate) } else { (1.0 - x, -rate) };
            (values[k], slopes[k]) = (values[k - 1] * factor, slopes[k - 1] * factor + values[k - 1] * change);
        }
        Moment { coefficients: &self.coefficients[step * size..][..size], terms: self.terms, values, slopes }
    }
}

impl Moment<'_> {
    /// Fills `values` with as many groups as it has room for, and `slopes` likewise with their time derivatives.
    #[inline(always)]
    pub fn write(&self, values: &mut [Group], slopes: &mut [Group]) {
        for (weights, sums) in [(&self.values, values), (&self.slopes, slopes)] {
            for (group, sum) in sums.iter_mut().enumerate() {
                *sum = weighted_sum(weights, &self.coefficients[group * self.terms..][..self.terms]);
            }
        }
    }
}
