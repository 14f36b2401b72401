//! What a run has learned and done. The record outlives every sampler that is tried, and the verdict answers to it.
//!
//! Sentences are made from it at the end, and are never read back.

mod problems;

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

pub use self::problems::{Cause, Problem};
use crate::inference::diagnostics::WeightQuality;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    steps: Vec<Finding>,
    /// For each parameter, the range that holds all but a little of what pilots and discarded draws have seen.
    pub extents: Vec<[f64; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finding {
    /// Of the hierarchical parameters, how many the data leave in a funnel.
    Hierarchy {
        members: usize,
        weak: usize,
    },
    Searched {
        climbs: usize,
        peaks: usize,
        kept: usize,
    },
    Pilot {
        form: Form,
        quality: WeightQuality,
    },
    Chose {
        sampler: String,
        reason: Reason,
    },
    SurrogateUnused {
        sampler: String,
    },
    /// To where the `host` is, from a region that has at most this share of its mass.
    Moved {
        chain: usize,
        host: usize,
        log_share: f64,
    },
    Prerun {
        geweke: f64,
    },
    Refitted {
        acceptance: f64,
    },
    WarmedUp {
        steps: usize,
        thin: usize,
    },
    /// Populations of this size came to the posterior in so many stages.
    Evolved {
        size: usize,
        stages: usize,
    },
    /// Steps a chain of a search with noisy estimates, and what each estimate is made of.
    NoisySearch {
        steps: usize,
        effort: Option<String>,
    },
    StartedOver {
        problem: Problem,
        thinning: usize,
    },
    WentOn {
        problem: Problem,
        draws: usize,
    },
    OutOfBudget,
    /// The evidence is withheld.
    UnknownPriorMass,
}

/// Of a copula.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    Laplace,
    Margins,
    Vine,
}

/// For a choice of sampler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    /// What the command or the model says.
    Stated(String),
    Improper,
    CopulaFits {
        form: Form,
        ess_fraction: f64,
    },
    ManyDimensions(usize),
    NoSmoothPeak,
    Wall,
    NoCopulaFits,
    UnreachedModes,
    FellBack {
        from: String,
        problem: Problem,
    },
}

impl Findings {
    pub fn add(&mut self, finding: Finding) {
        self.steps.push(finding);
    }

    /// Takes in a range for each parameter.
    pub fn extend(&mut self, extents: impl Iterator<Item = [f64; 2]>) {
        for (index, [low, high]) in extents.enumerate() {
            match self.extents.get_mut(index) {
                Some(known) => *known = [known[0].min(low), known[1].max(high)],
                None => self.extents.push([low, high]),
            }
        }
    }

    /// Each step and its reason, a sentence each.
    pub fn story(&self) -> Vec<String> {
        self.steps.iter().map(|step| format!("{step}.")).collect()
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Hierarchy { members, weak: 0 } => {
                write!(out, "Kept {members} hierarchical parameters centred: the data inform them strongly")
            }
            Self::Hierarchy { members, weak } => {
                write!(
                    out,
                    "Partly non-centred {members} hierarchical parameters, because the data leave {weak} of them in a funnel"
                )
            }
            Self::Searched { climbs, peaks: 1, .. } => write!(out, "Climbed from {climbs} starts to one peak"),
            Self::Searched { climbs, peaks, kept } => {
                write!(
                    out,
                    "Climbed from {climbs} starts to {peaks} peaks, and kept the {kept} that may hold some of the mass"
                )
            }
            Self::Pilot { form, quality: WeightQuality { ess_fraction, pareto_k } } => {
                write!(
                    out,
                    "A pilot from {form} had an importance ESS fraction of {ess_fraction:.2} and a Pareto k of {pareto_k:.2}"
                )
            }
            Self::Chose { sampler, reason: reason @ Reason::FellBack { .. } } => {
                write!(out, "Fell back on {sampler}: {reason}")
            }
            Self::Chose { sampler, reason } => write!(out, "Chose {sampler}: {reason}"),
            Self::SurrogateUnused { sampler } => write!(out, "Left the @surrogate aside: {sampler} has no use for one"),
            Self::Moved { chain, host, log_share } => write!(
                out,
                "Moved chain {} in warm-up: its region has at most exp({log_share:.0}) of the mass of chain {}'s",
                chain + 1,
                host + 1
            ),
            Self::Prerun { geweke } => write!(out, "The prerun's largest Geweke score was {geweke:.1}"),
            Self::Refitted { acceptance } => {
                write!(out, "Refitted the vine, whose proposals were accepted {:.0}% of the time", 100.0 * acceptance)
            }
            Self::WarmedUp { steps, thin } => {
                write!(out, "Warmed up for {steps} steps a chain, then kept one step in {thin}")
            }
            Self::Evolved { size, stages } => write!(out, "Made {size} particles a chain in about {stages} stages"),
            Self::NoisySearch { steps, effort } => {
                write!(out, "Searched for the posterior for {steps} steps a chain")?;
                effort.iter().try_for_each(|effort| write!(out, ". {}", effort.trim_end_matches('.')))
            }
            Self::StartedOver { problem, thinning: 1 } => {
                write!(out, "Started over with new tuning, because {problem}")
            }
            Self::StartedOver { problem, thinning } => {
                write!(out, "Started over with {thinning} times the thinning, because {problem}")
            }
            Self::WentOn { problem, draws } => write!(out, "Went on to {draws} draws a chain, because {problem}"),
            Self::OutOfBudget => write!(out, "Stopped at the end of the budget"),
            Self::UnknownPriorMass => {
                write!(out, "Withheld the evidence, because the prior is improper or could not be normalised")
            }
        }
    }
}

impl Display for Form {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Laplace => "the Laplace fit",
            Self::Margins => "a Gaussian copula with fitted margins",
            Self::Vine => "a vine copula",
        })
    }
}

impl Display for Reason {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Stated(words) => out.write_str(words),
            Self::Improper => write!(out, "the posterior is improper, so the run is brief"),
            Self::CopulaFits { form, ess_fraction } => {
                let copula = if *form == Form::Vine { "vine" } else { "Gaussian" };
                write!(
                    out,
                    "a {copula} copula fits the posterior (a pilot's draws were {:.0}% effective)",
                    100.0 * ess_fraction
                )
            }
            Self::ManyDimensions(dimension) => {
                write!(out, "{dimension} dimensions are too many for an independence proposal")
            }
            Self::NoSmoothPeak => write!(out, "the density has no smooth highest peak to fit a proposal to"),
            Self::Wall => write!(out, "the density is highest beside points that the model rejects"),
            Self::NoCopulaFits => write!(out, "no independence proposal fitted the posterior well enough"),
            Self::UnreachedModes => write!(out, "the chains cannot start in all the modes, so each has to visit all"),
            Self::FellBack { from, problem } => write!(out, "{from} was tried first, but {problem}"),
        }
    }
}
