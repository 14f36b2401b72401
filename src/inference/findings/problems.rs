//! Reasons not to trust draws. Each displays as what was measured, and has a likely cause and advice.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::inference::policy::thresholds::{LEAST_BFMI, LEAST_ESS, LEAST_ESS_FRACTION, PARETO_K_LIMIT, RHAT_LIMIT};

/// `columns` name the quantities at fault, worst first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Problem {
    /// Both numbers are NaN if they cannot be computed.
    Unmixed {
        rhat: f64,
        ess: f64,
        cause: Cause,
        columns: Vec<String>,
    },
    SlowEnergy {
        bfmi: f64,
    },
    /// The density does not fall along these.
    Improper {
        columns: Vec<String>,
    },
    Overflow {
        columns: Vec<String>,
    },
    /// A scan has found about this share of the mass beyond the draws.
    MissedTail {
        share: f64,
        columns: Vec<String>,
    },
    /// A pilot or a discarded attempt went further than the draws do.
    LostGround {
        columns: Vec<String>,
    },
    MissedMode,
    UnfinishedSearch {
        climbs: usize,
        peaks: usize,
    },
    Divergences {
        count: usize,
        transitions: usize,
    },
    LongTrajectories,
    UnevenWeights {
        ess_fraction: f64,
    },
    HeavyWeights {
        pareto_k: f64,
    },
    RejectionRun {
        length: usize,
    },
    FewRoundTrips {
        trips: usize,
    },
    Drift {
        standard_errors: f64,
    },
    SlowWalkers {
        correlation: f64,
    },
    UnbalancedModes,
    ScatteredEvidence {
        deviation: f64,
    },
    NarrowSurrogate {
        pareto_k: f64,
    },
    ToleranceOutOfReach {
        tolerance: f64,
    },
    ToleranceUnsettled,
}

/// Why chains have not mixed, as far as can be told.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Short,
    Stuck,
    Multimodal,
    Funnel,
    Slow,
}

impl Problem {
    pub fn columns(&self) -> &[String] {
        match self {
            Self::Unmixed { columns, .. }
            | Self::Improper { columns }
            | Self::Overflow { columns }
            | Self::MissedTail { columns, .. }
            | Self::LostGround { columns } => columns,
            _ => &[],
        }
    }

    pub fn is_due_to(&self, suspect: Cause) -> bool {
        matches!(self, Self::Unmixed { cause, .. } if *cause == suspect)
    }

    /// The likely cause and what to try, as sentences.
    pub fn explanation(&self) -> [&'static str; 2] {
        match self {
            Self::Unmixed { cause, .. } => cause.explanation(),
            Self::Improper { .. } => [
                "The posterior is improper: neither the data nor a prior holds these parameters in place.",
                "Give each of them a proper prior, or remove those that the model does not use.",
            ],
            Self::Overflow { .. } => [
                "The posterior is improper, or some of its mass lies where the model cannot be evaluated.",
                "Give each of these parameters a proper prior that keeps it from such extremes.",
            ],
            Self::SlowEnergy { .. } | Self::MissedTail { .. } | Self::LostGround { .. } | Self::LongTrajectories => [
                "The posterior has a heavy tail or a narrow neck that the chains seldom enter.",
                "Use priors with lighter tails, write a hierarchy with standard normal variables, or ask for more --draws.",
            ],
            Self::MissedMode => ["The posterior is multimodal, and the sampler does not cross to that mode.", MODES],
            Self::UnfinishedSearch { .. } => [
                "The posterior has so many modes that a higher one may have been missed.",
                "Narrow the priors to the range that is plausible, or give a good start with --init.",
            ],
            Self::Divergences { .. } => [
                "The posterior has a funnel or a cliff that even the smallest steps cannot follow.",
                "Give scale parameters priors that keep them from zero, or mark a jump with @nonsmooth.",
            ],
            Self::UnevenWeights { .. } | Self::HeavyWeights { .. } | Self::RejectionRun { .. } => [
                "The proposal does not cover the posterior well enough, so the draws may miss part of it.",
                "Let vinemc choose the sampler, or use --sampler nuts.",
            ],
            Self::FewRoundTrips { .. } => [
                "States rarely cross the ladder, so a mode may be missing or have the wrong weight.",
                "Use more draws or rungs, narrower priors, or --sampler 'tempering(reference=modes)'.",
            ],
            Self::Drift { .. } => [
                "The posterior is improper, or the population had too little time to settle.",
                "Check that every parameter has a proper prior, and raise --warmup or `moves` if you set them.",
            ],
            Self::SlowWalkers { .. } => [
                "The walkers move too slowly to have forgotten where they started.",
                "Leave `thin` unset, or use --sampler tempering for separate modes and nuts for many dimensions.",
            ],
            Self::UnbalancedModes => [
                "A mode is too narrow for particles to find, so the evidence leaves it out.",
                "Use --sampler 'smc(reference=modes)'.",
            ],
            Self::ScatteredEvidence { .. } => [
                "The particles did not keep up with the temperature, or the posterior is improper.",
                "Use more `particles`, a higher `ess`, narrower priors, or --sampler 'smc(reference=modes)'.",
            ],
            Self::NarrowSurrogate { .. } => [
                "The surrogate's posterior is narrower than the real one, or lies elsewhere.",
                "Make the surrogate wider, or use surrogate=screen.",
            ],
            Self::ToleranceOutOfReach { .. } => [
                "Too few simulations come that near the data.",
                "Raise `tolerance` or leave it out, use fewer summaries, or lower `acceptance` to search longer.",
            ],
            Self::ToleranceUnsettled => [
                "Too few simulations come near the data.",
                "Check that the priors and the simulator can produce such data. Then use fewer summaries, method=smc \
                 with more `particles`, or bsl, or set `tolerance` to accept an approximation.",
            ],
        }
    }
}

const MODES: &str = "Rule out equivalent modes with a constraint such as `ordered`, or mark the model @multimodal.";

impl Cause {
    fn explanation(self) -> [&'static str; 2] {
        match self {
            Self::Short => ["The run is too short.", "Ask for more --draws, or leave it out to run until converged."],
            Self::Stuck => [
                "The chains never moved from their start.",
                "Check that the model accepts points near the start, or try another --sampler.",
            ],
            Self::Multimodal => [
                "The posterior is probably multimodal: chains settled in different places, so the modes' weights are unknown.",
                MODES,
            ],
            Self::Funnel => [
                "The posterior is probably a funnel: the first of these parameters sets the spread of others.",
                "Give it a more informative prior, or write the others as standard normal variables that it scales.",
            ],
            Self::Slow => [
                "The chains move slowly, probably because the data and the priors barely identify these parameters.",
                "Give them proper, more informative priors, remove redundant parameters, or ask for more --draws.",
            ],
        }
    }
}

impl Display for Problem {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Unmixed { rhat, .. } if rhat.is_nan() => write!(out, "R-hat and ESS cannot be computed"),
            Self::Unmixed { rhat, ess, .. } => {
                let high = (rhat >= RHAT_LIMIT).then(|| format!("R-hat reaches {rhat:.3} (limit {RHAT_LIMIT})"));
                let low = (ess < LEAST_ESS).then(|| format!("ESS falls to {ess:.0} (limit {LEAST_ESS})"));
                out.write_str(&Vec::from_iter(high.into_iter().chain(low)).join(" and "))
            }
            Self::SlowEnergy { bfmi } => write!(out, "E-BFMI falls to {bfmi:.2} (limit {LEAST_BFMI})"),
            Self::Improper { .. } => write!(out, "the density does not fall, however far some parameters move"),
            Self::Overflow { .. } => write!(out, "the draws reach the limits of floating-point numbers"),
            Self::MissedTail { share, .. } => {
                write!(out, "about {:.0}% of the mass lies beyond the furthest draw", 100.0 * share)
            }
            Self::LostGround { .. } => {
                write!(out, "the draws do not reach as far as a pilot or an earlier attempt did")
            }
            Self::MissedMode => write!(out, "no draw lies in a mode that the search found"),
            Self::UnfinishedSearch { climbs, peaks } => {
                write!(out, "{climbs} climbs found {peaks} peaks, and only one reached the highest")
            }
            Self::Divergences { count, transitions } => write!(out, "{count} of {transitions} transitions diverged"),
            Self::LongTrajectories => write!(out, "some trajectories were far longer than the shortcut"),
            Self::UnevenWeights { ess_fraction } => {
                write!(out, "the importance ESS fraction is {ess_fraction:.2}, below {LEAST_ESS_FRACTION}")
            }
            Self::HeavyWeights { pareto_k } | Self::NarrowSurrogate { pareto_k } => {
                write!(out, "the importance weights have a Pareto k of {pareto_k:.2} (limit {PARETO_K_LIMIT})")
            }
            Self::RejectionRun { length } => write!(out, "a chain rejected {length} proposals in a row"),
            Self::FewRoundTrips { trips } => {
                write!(out, "only {trips} round trips were made between the reference and the posterior")
            }
            Self::Drift { standard_errors } => {
                write!(out, "the population was still drifting, by {standard_errors:.0} standard errors")
            }
            Self::SlowWalkers { correlation } => {
                write!(out, "the walkers' kept states have a correlation of {correlation:.2}")
            }
            Self::UnbalancedModes => {
                write!(out, "the particles reached the posterior's modes in the wrong proportions")
            }
            Self::ScatteredEvidence { deviation } => {
                write!(out, "the populations' log evidences have a standard deviation of {deviation:.1}")
            }
            Self::ToleranceOutOfReach { tolerance } => write!(out, "the tolerance of {tolerance} was not reached"),
            Self::ToleranceUnsettled => {
                write!(out, "the posterior was still changing at the lowest tolerance within reach")
            }
        }
    }
}
