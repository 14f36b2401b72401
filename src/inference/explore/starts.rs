//! First points to climb from: the user's, the priors', the data's scales, and boxes around the origin.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Climber, Position};
use crate::inference::options::Options;
use crate::inference::target::{Probe, Target};
use crate::interface::density::{Fault, Part, Rng};

/// Tries at one start, and starts that are tried before the model is taken to reject them all.
const ATTEMPTS: usize = 100;
const ROUNDS: usize = 10;
/// A loop may run as many times as a parameter says, which is `exp` of a coordinate.
const TAME_REACH: f64 = 10.0;
/// The most variables that are tried at the data's scales.
const MOST_VARIABLES: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// Of draws from the prior.
    Median,
    Prior,
    /// Half its width.
    Box(f64),
    /// Variables take the values or the spread of some data, where the density is the higher for it.
    Data,
    /// Whole variables are moved far off, to meet a constraint that all their elements share.
    Wide,
}

/// What is tried in turn while the model rejects the points.
const RETRIES: [Source; 8] = {
    use Source::*;
    [Prior, Wide, Box(2.0), Wide, Box(0.1), Wide, Data, Box(20.0)]
};

pub struct Starts {
    /// The median of each coordinate under the prior, and its variance from the quartiles.
    prior: Option<[Vec<f64>; 2]>,
}

pub fn given_point(options: &Options, index: usize) -> Option<&Vec<f64>> {
    options.initial.get(index % options.initial.len().max(1))
}

/// Draws whichever coordinates are not given from a box.
pub fn random_point(dimension: usize, given: Option<&Vec<f64>>, radius: f64, rng: &mut Rng) -> Vec<f64> {
    overlaid((0..dimension).map(|_| rng.random_range(-radius..radius)).collect(), given)
}

fn overlaid(mut point: Vec<f64>, given: Option<&Vec<f64>>) -> Vec<f64> {
    point.iter_mut().zip(given.into_iter().flatten()).filter(|(_, x)| !x.is_nan()).for_each(|(own, x)| *own = *x);
    point
}

/// Coordinates that have no prior, or whose draw has overflowed, come from a box.
fn prior_draw(target: &Target, rng: &mut Rng) -> Result<Option<Vec<f64>>, Fault> {
    let plain = random_point(target.dimension(), None, 2.0, rng);
    let (mut point, reach) = (plain.clone(), if target.facts().has_open_loop { TAME_REACH } else { f64::MAX });
    let is_drawn = target.density().prior_draw(rng, &mut point)?;
    Ok(is_drawn.then(|| point.iter().zip(plain).map(|(&x, plain)| if x.abs() <= reach { x } else { plain }).collect()))
}

impl Starts {
    pub fn new(target: &Target, options: &Options) -> Result<Self, Fault> {
        let (mut rng, count) = (options.rng("prior", 0), if target.dimension() <= 300 { 11 } else { 3 });
        let draws = (0..count).filter_map(|_| prior_draw(target, &mut rng).transpose());
        let draws: Vec<Vec<f64>> = draws.collect::<Result<_, _>>()?;
        let summarize = |coordinate: usize| {
            let mut values: Vec<f64> = draws.iter().map(|draw| draw[coordinate]).collect();
            values.sort_unstable_by(f64::total_cmp);
            let variance = ((values[3 * values.len() / 4] - values[values.len() / 4]) / 1.35).powi(2);
            (values[values.len() / 2], if variance.is_normal() { variance } else { 1.0 })
        };
        Ok(Self {
            prior: (!draws.is_empty())
                .then(|| <(Vec<_>, Vec<_>)>::from_iter((0..target.dimension()).map(summarize)).into()),
        })
    }

    /// A climber at a point that the model accepts, from `source` if that gives one.
    pub fn draw(
        &self,
        source: Source,
        given: Option<&Vec<f64>>,
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<Option<Climber>, Fault> {
        let is_whole = given.is_some_and(|point| !point.iter().any(|x| x.is_nan()));
        let sources = [source].into_iter().chain(RETRIES.into_iter().cycle());
        for source in sources.take(if is_whole { 1 } else { ATTEMPTS }) {
            let [point, variances] = self.propose(source, probe, rng)?;
            let mut objective = |point: &[f64], gradient: &mut [f64]| probe.gradient(point, gradient);
            if let Some(position) = Position::at(overlaid(point, given), &mut objective)? {
                let mut climber = Climber::new(position);
                climber.variances = variances;
                return Ok(Some(climber));
            }
        }
        Ok(None)
    }

    /// The same, or else the reason why there is none.
    pub fn usable(
        &self,
        source: Source,
        given: Option<&Vec<f64>>,
        probe: &mut Probe,
        rng: &mut Rng,
    ) -> Result<Climber, Fault> {
        for _ in 0..ROUNDS {
            if let Some(climber) = self.draw(source, given, probe, rng)? {
                return Ok(climber);
            }
        }
        let point = random_point(probe.facts().dimension, given, 2.0, rng);
        let reason = match probe.evaluator(Part::Posterior)?.rejection(&point) {
            Some(reason) => reason,
            None if probe.value(&point)?.is_finite() => "the gradient is not finite".to_owned(),
            None => "the log density is not finite".to_owned(),
        };
        Err(Fault::Model(match given {
            Some(_) => format!("the model rejects the initial values: {reason}"),
            None => format!(
                "the model rejects all of {} random starting points. Declare each parameter's bounds, or give a start \
                 with --init. At one of them: {reason}",
                ROUNDS * ATTEMPTS
            ),
        }))
    }

    /// The user's start for a chain, with what it leaves out filled in.
    pub fn given(&self, chain: usize, target: &Target, options: &Options) -> Result<Vec<f64>, Fault> {
        let (given, mut rng) = (given_point(options, chain), options.rng("given", chain));
        Ok(self.usable(Source::Box(2.0), given, &mut target.probe(), &mut rng)?.position.point)
    }

    /// The highest of a start of each kind.
    pub fn likeliest(&self, target: &Target, options: &Options) -> Result<Vec<f64>, Fault> {
        let (mut probe, mut rng) = (target.probe(), options.rng("likeliest", 0));
        let start = |source| Ok(self.usable(source, None, &mut probe, &mut rng)?.position);
        let starts = [Source::Median, Source::Box(2.0), Source::Data]
            .into_iter()
            .map(start)
            .collect::<Result<Vec<_>, Fault>>()?;
        Ok(starts.into_iter().max_by(|a, b| a.value.total_cmp(&b.value)).expect("there are three").point)
    }

    /// A point, and a guess at each coordinate's variance.
    fn propose(&self, source: Source, probe: &mut Probe, rng: &mut Rng) -> Result<[Vec<f64>; 2], Fault> {
        let facts = probe.facts();
        let plain =
            |radius, rng: &mut Rng| [random_point(facts.dimension, None, radius, rng), vec![1.0; facts.dimension]];
        Ok(match (source, &self.prior) {
            (Source::Box(radius), _) => plain(radius, rng),
            (Source::Median, Some(prior)) => prior.clone(),
            (Source::Prior, Some([median, variances])) => {
                [prior_draw(probe.target(), rng)?.unwrap_or_else(|| median.clone()), variances.clone()]
            }
            (Source::Median, None) => plain(2.0, rng),
            (Source::Prior, None) => plain(6.0, rng),
            (Source::Data, _) => {
                let start = self.propose(Source::Median, probe, rng)?;
                if facts.has_open_loop { start } else { at_data_scales(start, probe, rng)? }
            }
            (Source::Wide, _) => {
                let [mut point, variances] =
                    if rng.random() { self.propose(Source::Prior, probe, rng)? } else { plain(1.0, rng) };
                for variable in &facts.variables {
                    if rng.random_bool((1.5 / facts.variables.len() as f64).clamp(0.2, 0.9)) {
                        let size = [TAME_REACH, 40.0, 10f64.powf(rng.random_range(1.0..19.0))]
                            [rng.random_range(0..5usize).saturating_sub(2)];
                        let centre = rng.random_range(-size..size);
                        point[variable.clone()].iter_mut().for_each(|x| *x = centre + rng.random_range(-0.1..0.1));
                    }
                }
                [point, variances]
            }
        })
    }
}

/// A variable may be a location, or the log of a scale or of a size. The density tells which.
fn at_data_scales(
    [mut point, mut variances]: [Vec<f64>; 2],
    probe: &mut Probe,
    rng: &mut Rng,
) -> Result<[Vec<f64>; 2], Fault> {
    let (facts, mut best) = (probe.facts(), probe.value(&point)?);
    for variable in facts.variables.iter().take(MOST_VARIABLES) {
        for values in facts.data_samples.sample(rng, 2).collect::<Vec<_>>() {
            let spread = 0.5 * (values[values.len() - 1] - values[0]);
            for form in 0..3 {
                let mut trial = point.clone();
                for x in &mut trial[variable.clone()] {
                    let value = *values.choose(rng).expect("a sample has values");
                    *x = [value, spread.ln(), value.abs().ln()][form];
                }
                let value = if trial.iter().all(|x| x.is_finite()) { probe.value(&trial)? } else { f64::NEG_INFINITY };
                if value > best {
                    (point, best) = (trial, value);
                    variances[variable.clone()].fill(if form == 0 && (spread * spread).is_normal() {
                        spread * spread
                    } else {
                        1.0
                    });
                }
            }
        }
    }
    Ok([point, variances])
}
