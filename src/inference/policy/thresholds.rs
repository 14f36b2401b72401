//! Every number that decides what a run does or says, with its reason. Work is in rough nanoseconds, from counted
//! operations. What only tunes a method, and so can cost time but not truth, stays beside that method.

// The verdict.

/// The limits of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
pub const RHAT_LIMIT: f64 = 1.01;
pub const LEAST_ESS: f64 = 400.0;
/// Below this, the energy moves too slowly for a chain to have reached the tails (Betancourt 2016).
pub const LEAST_BFMI: f64 = 0.2;
/// Chains whose R-hat is above this are in different places, which is more than slow mixing.
pub const APART: f64 = 1.2;
/// Trusted draws leave about a tenth of this share of the mass beyond their extremes, so this much has been missed.
pub const MISSED_SHARE: f64 = 0.02;
/// The square of a number this large, or of its reciprocal, is about to leave the range of floating point.
pub const EXTREME: f64 = 1e130;
/// A parameter whose bulk spans this ratio and then meets a wall has met the limits of rounding, not of its model.
pub const VAST_RATIO: f64 = 1e8;

// Running until converged.

pub const DEFAULT_DRAWS: usize = 1000;
/// Past this many draws a chain, writing them costs more than starting over with more thinning.
pub const MOST_DRAWS: usize = 4000;
/// A whole run may do this much work, a minute or two, or three times its first verdict's if that is more.
pub const BUDGET: f64 = 1e11;
/// A sampler that needs more than this many times its first draws' work is seldom about to converge.
pub const BUDGET_MULTIPLE: f64 = 50.0;
/// But this much is always worth a try, as nobody notices it.
pub const TRIFLE: f64 = 2e9;
/// After divergences, the target acceptance rate rises to the next of these, which shortens the steps.
pub const CAUTIOUS_ACCEPTANCES: [f64; 2] = [0.92, 0.98];

// Warm-up.

/// A window is short, so its chains cannot be held to the verdict's limits.
pub const SETTLED_RHAT: f64 = 1.05;
/// The share of a window's points that must be effective for it to measure the autocorrelation.
pub const SETTLED_EFFICIENCY: f64 = 0.15;
/// The largest Geweke score of a settled prerun. Every chain and coordinate is tested, so the limit is wide.
pub const GEWEKE_LIMIT: f64 = 4.5;

// Independence proposals.

/// With a smaller effective share of the weights, a proposal is poor enough to be missing something.
pub const LEAST_ESS_FRACTION: f64 = 0.5;
/// Above this, importance weights say nothing reliable (Vehtari and others 2024).
pub const PARETO_K_LIMIT: f64 = 0.7;
/// In 10,000 steps. A longer run means that the chain has met a point that is proposed far too seldom.
pub const LONGEST_REJECTION_RUN: f64 = 50.0;
/// A log scale that varies by less than this has no neck, as when other data fix the scale of missing values.
pub const SETTLED_SCALE: f64 = 0.15;

// The search.

/// Laplace fits are made in at most this many dimensions: they cost the cube, and seldom fit in more.
pub const LAPLACE_DIMENSIONS: usize = 60;
/// Climbs for each peak that is known, which leaves about one basin in this many unseen (Boender and Rinnooy Kan 1987).
pub const CLIMBS_A_PEAK: usize = 8;
/// Among many peaks the highest may have a tiny basin, so each this many add as many climbs a peak again.
pub const RUGGED_PEAKS: usize = 25;
/// Work on further climbs, however plain the model looks. It is a few percent of the shortest run.
pub const LEAST_SEARCH: f64 = 4e5;
/// The same for a model that will go to NUTS, in gradients.
pub const SPARE_GRADIENTS: f64 = 3000.0;
/// The most work on a search that keeps finding peaks, unless that buys fewer than `SEARCH_GRADIENTS`.
pub const SEARCH_BUDGET: f64 = 2e9;
/// About what NUTS takes for a whole run.
pub const SEARCH_GRADIENTS: f64 = 5e4;
/// A climb that found no peak, and ended this many units of log density a coordinate below another, was stuck.
pub const STUCK_DEPTH: f64 = 1.0;
/// A region that is shown to have less of the mass than this could not be seen in the draws, and is left out.
pub const NEGLIGIBLE_SHARE: f64 = 1e-4;

// Populations.

/// In standard errors, over many coordinates and snapshots.
pub const MOST_DRIFT: f64 = 6.0;
/// Walkers whose kept states are more alike than this look like many short chains that agree.
pub const MOST_WALKER_CORRELATION: f64 = 0.45;
/// Populations whose log evidences differ by more than this deviation cannot all have found the posterior.
pub const MOST_EVIDENCE_SCATTER: f64 = 1.5;
/// A tempered chain must make this many round trips, on average, for the modes' weights to mean anything.
pub const LEAST_ROUND_TRIPS: usize = 3;

// The selector.

/// A density with jumps goes to `am` in up to this many dimensions, and in more to `ensemble`, which tunes faster.
pub const FEW_DIMENSIONS: usize = 10;
