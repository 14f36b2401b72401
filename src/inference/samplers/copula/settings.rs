//! The settings of `cimh` and `acimh`.

use serde::{Deserialize, Serialize};

use crate::inference::samplers::parts::chains::read_thin;
use crate::inference::samplers::parts::kernels::{Learning, LocalKind};
use crate::inference::samplers::settings::Settings;
use crate::inference::vine::{Criterion, Family, FitOptions, MarginFamily, Shape, TreeWeight, Truncation};

/// Where the first vine's sample comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// A local kernel's run, of so many steps a chain or else until it has settled.
    Prerun(Option<usize>),
    Laplace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    /// Whether the Gaussian copula's ladder is tried before any vine.
    pub tries_ladder: bool,
    pub source: Source,
    /// The points that a prerun or a round of refitting adds to the sample.
    pub keep: usize,
    pub fit: FitOptions,
    /// Unless given, whichever fits better.
    pub whiten: Option<bool>,
    /// The share of the heavy-tailed part in the independent proposals.
    pub heavy_share: f64,
    /// `r2`. Unless given, it follows how well the copula does.
    pub local_share: Option<f64>,
    pub local: Option<LocalKind>,
    pub delayed: bool,
    pub uses_blocks: bool,
    pub block_size: Option<usize>,
    /// `R`: steps a chain between refits.
    pub interval: Option<usize>,
    /// `S`.
    pub most_refits: usize,
    pub thin: Option<usize>,
}

impl Recipe {
    pub fn read(settings: &mut Settings, is_adaptive: bool) -> Result<Self, String> {
        let is_paper = settings.choice("form", &[("auto", false), ("vine", false), ("paper", true)])? == Some(true);
        let (heavy_share, local_share) = read_shares(settings, is_paper)?;
        let from_laplace = settings.choice("start", &[("mcmc", false), ("laplace", true)])?;
        let steps = settings.number("prerun", 100..=1_000_000_000)?;
        if from_laplace == Some(true) && steps.is_some() {
            return Err("`prerun` needs start=mcmc".into());
        }
        let source = match from_laplace.unwrap_or(is_adaptive && !is_paper && steps.is_none()) {
            true => Source::Laplace,
            false => Source::Prerun(steps),
        };
        let (mut interval, mut most_refits) = (None, 0);
        if is_adaptive {
            interval = settings.number("R", 50..=1_000_000_000)?.or(is_paper.then_some(10_000));
            most_refits = settings.number("S", 0..=100)?.unwrap_or(4);
        }
        let paper_kernel = is_paper.then_some(LocalKind::Walk(Learning::Haario));
        let tries_ladder = settings.given().all(|(key, value)| key == "thin" || (key, value) == ("form", "auto"));
        Ok(Self {
            tries_ladder,
            source,
            keep: settings.number("keep", 100..=100_000)?.unwrap_or(if is_paper { 1000 } else { 4000 }),
            fit: read_fit(settings, is_paper)?,
            whiten: settings.flag("whiten")?.or(is_paper.then_some(false)),
            heavy_share,
            local_share,
            local: settings.choice("local", &LocalKind::NAMES)?.or(paper_kernel),
            delayed: settings.flag("delayed")?.unwrap_or(false),
            uses_blocks: settings.flag("blocks")?.unwrap_or(!is_paper),
            block_size: settings.number("block_size", 1..=200)?,
            interval,
            most_refits,
            thin: read_thin(settings)?,
        })
    }

    /// Whether every proposal ignores the state, given that there is one block.
    pub fn is_independent(&self) -> bool {
        self.local_share == Some(0.0) && !self.delayed
    }
}

/// Turns `r1` and `r2` into the heavy share and the local share.
fn read_shares(settings: &mut Settings, is_paper: bool) -> Result<(f64, Option<f64>), String> {
    let copula: Option<f64> = settings.number("r1", 0.01..=1.0)?;
    let local = settings.number("r2", 0.0..=0.99)?.or(is_paper.then_some(0.0));
    let Some(copula) = copula else { return Ok((if is_paper { 0.01 } else { 0.05 }, local)) };
    let local = local.unwrap_or(0.5 * (1.0 - copula));
    if copula + local > 1.0 + 1e-9 {
        return Err(format!("`r1` and `r2` are shares of the proposals, but add up to {}", copula + local));
    }
    Ok(((1.0 - copula / (1.0 - local)).max(0.0), Some(local)))
}

fn read_fit(settings: &mut Settings, is_paper: bool) -> Result<FitOptions, String> {
    let mut fit = FitOptions::default();
    let (best, all) = (fit.margins.clone(), fit.vine.families.clone());
    if is_paper {
        (fit.margins, fit.vine.families) = (vec![MarginFamily::Normal], Family::PARAMETRIC.to_vec());
        (fit.vine.shape, fit.vine.weight) = (Shape::Drawable, TreeWeight::Kendall);
        (fit.vine.criterion, fit.vine.truncation) = (Criterion::Aic, Truncation::Trees(usize::MAX));
    }
    let margins = [
        ("best", best),
        ("normal", vec![MarginFamily::Normal]),
        ("student", vec![MarginFamily::Student]),
        ("sinh_arcsinh", vec![MarginFamily::SinhArcsinh]),
        ("kernel", vec![MarginFamily::Kernel]),
    ];
    fit.margins = settings.choice("margins", &margins)?.unwrap_or(fit.margins);
    let families = [("all", all), ("parametric", Family::PARAMETRIC.to_vec()), ("gaussian", vec![Family::Gaussian])];
    fit.vine.families = settings.choice("families", &families)?.unwrap_or(fit.vine.families);
    fit.vine.shape =
        settings.choice("vine", &[("r", Shape::Regular), ("d", Shape::Drawable)])?.unwrap_or(fit.vine.shape);
    fit.vine.truncation = settings.number("trees", 0..=1000)?.map_or(fit.vine.truncation, Truncation::Trees);
    Ok(fit)
}
