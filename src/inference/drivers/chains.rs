//! The chain driver: runs Markov chains on threads, through the windows that their adaptation asks for, and thins them.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Context, Description, Draws, Review, STAGE_COST, Sampler};
use crate::inference::adapt::{Adaptation, Next, Seen, Settling, Window};
use crate::inference::explore::regroup;
use crate::inference::findings::Finding;
use crate::inference::kernels::Kernel;
use crate::inference::options::Options;
use crate::inference::target::{Probe, State, Target};
use crate::interface::density::{Fault, Rng};
use crate::interface::facts::Facts;

/// One chain: its state, and how it moves.
pub trait Chain: Send + Sized {
    const STATISTICS: &[&str] = &["accept_stat__"];

    /// Moves once and returns the acceptance probability. It may tune itself only while `adapting`.
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault>;

    /// Adds the point to keep, after steps of this mean acceptance probability.
    fn record(&mut self, acceptance: f64, draws: &mut Draws);

    /// Rough nanoseconds a step.
    fn step_cost(&self, facts: &Facts) -> f64;

    /// Drops what a saved copy would lack, so that a resumed run does the same work.
    fn pause(&mut self) {}

    /// Its state, if that is a point of the posterior and nothing more.
    fn state_mut(&mut self) -> Option<&mut State> {
        None
    }

    /// Retunes after a warm-up window, and says whether the tuning is good enough to keep.
    fn tune(_chains: &mut [Self], _window: &[Draws]) -> bool {
        true
    }

    fn review(_chains: &[Self]) -> Review {
        Review::Pass
    }

    fn describe(chains: &[Self]) -> Description;
}

/// A kernel on the posterior.
#[derive(Clone, Serialize, Deserialize)]
pub struct Walker<K> {
    pub kernel: K,
    pub state: State,
}

impl<K: Clone> Walker<K> {
    /// A copy of `kernel` at each chain's start.
    pub fn start(kernel: &K, context: &Context) -> Result<Vec<Self>, Fault> {
        let Context { target, options, landscape, .. } = *context;
        let walker = |point| Ok(Self { kernel: kernel.clone(), state: State::at(point, &mut target.probe())? });
        landscape.starts(target, options, options.chains)?.into_iter().map(walker).collect()
    }
}

impl<K: Kernel> Chain for Walker<K> {
    const STATISTICS: &[&str] = K::STATISTICS;

    #[inline]
    fn step(&mut self, probe: &mut Probe, rng: &mut Rng, adapting: bool) -> Result<f64, Fault> {
        self.kernel.step(&mut self.state, probe, rng, adapting)
    }

    #[inline]
    fn record(&mut self, acceptance: f64, draws: &mut Draws) {
        draws.push(&self.state.point, self.state.log_density, &[]);
        self.kernel.report(acceptance, &mut draws.statistics);
    }

    fn step_cost(&self, facts: &Facts) -> f64 {
        self.kernel.cost(facts)
    }

    fn pause(&mut self) {
        self.kernel.forget();
    }

    fn state_mut(&mut self) -> Option<&mut State> {
        Some(&mut self.state)
    }

    fn describe(chains: &[Self]) -> Description {
        chains[0].kernel.describe()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Chains<C, A = Settling> {
    chains: Vec<C>,
    adaptation: A,
    rngs: Vec<Rng>,
    phase: Phase,
    /// Steps between recorded points.
    thin: usize,
    /// The thinning after warm-up, if the user has set it.
    fixed_thin: Option<usize>,
    /// What the verdicts so far have asked for.
    least_thin: usize,
    warmup_steps: usize,
    /// Times that chains were found apart, and none could be moved.
    stalemates: usize,
    acceptance_sum: f64,
    kept: usize,
}

#[derive(Serialize, Deserialize)]
enum Phase {
    /// The adaptation has yet to say what it wants.
    Cold,
    Warming(Window, Vec<Draws>),
    Warm,
}

impl<C: Chain> Chains<C> {
    /// Warms them up until they agree.
    pub fn new(chains: Vec<C>, thin: Option<usize>, options: &Options) -> Self {
        Self::with_adaptation(chains, Settling::new(options.warmup), thin, options)
    }
}

impl<C: Chain, A> Chains<C, A> {
    pub fn with_adaptation(chains: Vec<C>, adaptation: A, fixed_thin: Option<usize>, options: &Options) -> Self {
        let rngs = (0..chains.len()).map(|chain| options.rng("chain", chain)).collect();
        let (warmup_steps, stalemates, acceptance_sum, kept) = Default::default();
        let phase = Phase::Cold;
        Self {
            chains,
            adaptation,
            rngs,
            phase,
            thin: 1,
            fixed_thin,
            least_thin: 1,
            warmup_steps,
            stalemates,
            acceptance_sum,
            kept,
        }
    }

    fn extend(&mut self, target: &Target, draws: &mut [Draws], count: usize, adapting: bool) -> Result<(), Fault> {
        let thin = self.thin;
        (&mut self.chains, &mut self.rngs, draws).into_par_iter().try_for_each(|(chain, rng, draws)| {
            let mut probe = target.probe();
            chain.pause();
            for _ in 0..count {
                let mut acceptance = 0.0;
                for _ in 0..thin {
                    acceptance += chain.step(&mut probe, rng, adapting)?;
                }
                chain.record(acceptance / thin as f64, draws);
            }
            chain.pause();
            Ok(())
        })
    }

    /// Moves each chain whose region is shown to have no mass to where another is, and says whether there was any.
    fn regroup(&mut self, window: &mut [Draws], context: &mut Context) -> Result<bool, Fault> {
        if self.chains[0].state_mut().is_none() {
            return Ok(false);
        }
        let moves = regroup(window, &mut self.stalemates, context)?;
        for &(chain, host) in &moves {
            let state = self.chains[host].state_mut().cloned();
            self.chains[chain].state_mut().into_iter().zip(state).for_each(|(own, state)| *own = state);
            window[chain] = window[host].clone();
        }
        Ok(!moves.is_empty())
    }

    fn restart(&mut self) {
        (self.phase, self.acceptance_sum, self.kept) = (Phase::Cold, 0.0, 0);
    }
}

impl<C: Chain, A: Adaptation<C>> Sampler for Chains<C, A> {
    fn statistic_names(&self) -> &'static [&'static str] {
        C::STATISTICS
    }

    fn warm_up(&mut self, context: &mut Context) -> Result<bool, Fault> {
        let (mut draws, mut has_moved) = (Vec::new(), false);
        if let Phase::Warming(window, so_far) = &mut self.phase {
            let window = *window;
            draws = std::mem::take(so_far);
            let wanted = window.draws - draws[0].len();
            let count = wanted.min((STAGE_COST / self.draw_cost(context.target.facts())) as usize + 1);
            self.extend(context.target, &mut draws, count, true)?;
            self.warmup_steps += count * self.thin;
            if count < wanted {
                self.phase = Phase::Warming(window, draws);
                return Ok(false);
            }
            has_moved = window.shows_regions && self.regroup(&mut draws, context)?;
        } else if matches!(self.phase, Phase::Warm) {
            return Ok(true);
        }
        match self.adaptation.next(&mut self.chains, Seen { draws, has_moved }, context)? {
            Next::Window(window) => {
                (self.thin, self.phase) =
                    (window.thin, Phase::Warming(window, vec![Draws::default(); self.chains.len()]));
            }
            Next::Ready { thin } => {
                (self.thin, self.phase) = (self.fixed_thin.unwrap_or(thin.max(self.least_thin)), Phase::Warm);
                context.findings.add(Finding::WarmedUp { steps: self.warmup_steps, thin: self.thin });
            }
        }
        Ok(matches!(self.phase, Phase::Warm))
    }

    fn draw(&mut self, target: &Target, count: usize) -> Result<Vec<Draws>, Fault> {
        let empty = |_| Draws::with_capacity(count, target.dimension(), C::STATISTICS.len());
        let mut draws: Vec<_> = (0..self.chains.len()).map(empty).collect();
        self.extend(target, &mut draws, count, false)?;
        self.acceptance_sum +=
            draws.iter().flat_map(|own| own.statistics.iter().step_by(C::STATISTICS.len())).sum::<f64>();
        self.kept += count * draws.len();
        Ok(draws)
    }

    fn draw_cost(&self, facts: &Facts) -> f64 {
        let total: f64 = self.chains.iter().map(|chain| chain.step_cost(facts)).sum();
        self.thin as f64 * (total / self.chains.len() as f64).max(1.0)
    }

    fn thin_more(&mut self, factor: usize) -> bool {
        let can = self.fixed_thin.is_none() && self.adaptation.slow_down(self.thin * factor);
        if can {
            self.least_thin = self.thin * factor;
            self.restart();
        }
        can
    }

    fn review(&mut self, context: &mut Context) -> Result<Review, Fault> {
        let review = self.adaptation.review(&mut self.chains, context)?;
        if matches!(review, Review::Retry(_)) {
            self.restart();
        }
        Ok(review)
    }

    fn describe(&self) -> Description {
        (self.adaptation.describe(&self.chains).setting("warmup", self.warmup_steps).setting("thin", self.thin))
            .finding("acceptance", self.acceptance_sum / self.kept as f64)
    }
}
