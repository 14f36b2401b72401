//! `cimh` and `acimh`: copula-based independence Metropolis-Hastings.

use super::limits::check_dense;
use super::settings::Settings;
use super::{Backend, Builder};
use crate::inference::adapt::{CopulaWarmup, Recipe, Source};
use crate::inference::drivers::Context;
use crate::inference::drivers::chains::{Chains, Walker};
use crate::inference::explore::Pilot;
use crate::inference::kernels::{Learning, Local, LocalKind, Mixture};
use crate::inference::proposals::VineRecipe;
use crate::inference::proposals::vine::{Criterion, Family, FitOptions, MarginFamily, Shape, TreeWeight, Truncation};
use crate::interface::density::Fault;
use crate::interface::facts::Facts;

/// Unless the user says otherwise, more coordinates than this are split into blocks of half as many.
const LARGEST_BLOCK: usize = 50;

pub fn configure_cimh(settings: &mut Settings) -> Result<Builder, String> {
    configure(settings, false)
}

pub fn configure_acimh(settings: &mut Settings) -> Result<Builder, String> {
    configure(settings, true)
}

/// With no prerun to fall back on.
pub fn from_pilot(pilot: Pilot, context: &Context) -> Result<Backend, Fault> {
    build(Some(pilot), None, None, context)
}

fn build(
    pilot: Option<Pilot>,
    recipe: Option<Recipe>,
    thin: Option<usize>,
    context: &Context,
) -> Result<Backend, Fault> {
    let kind = recipe.as_ref().map_or(LocalKind::Walk(Learning::Size), |recipe| recipe.local);
    let kernel = Mixture { first: Local::new(kind, context.landscape.scale(None)), second: Vec::new(), share: 1.0 };
    let mut chains = Walker::start(&kernel, context)?;
    let warmup = CopulaWarmup::new(pilot, recipe, &mut chains, context);
    Ok(Chains::with_adaptation(chains, warmup, thin, context.options).into())
}

fn configure(settings: &mut Settings, is_adaptive: bool) -> Result<Builder, String> {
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
    let tries_pilots = settings.given().all(|(key, value)| key == "thin" || (key, value) == ("form", "auto"));
    let keep = settings.number("keep", 100..=100_000)?.unwrap_or(if is_paper { 1000 } else { 4000 });
    let vine = VineRecipe {
        fit: read_fit(settings, is_paper)?,
        whiten: settings.flag("whiten")?.or(is_paper.then_some(false)),
        heavy_share,
    };
    let (local, delayed) =
        (settings.choice("local", &LocalKind::NAMES)?.or(paper_kernel), settings.flag("delayed")?.unwrap_or(false));
    let (uses_blocks, block_size) =
        (settings.flag("blocks")?.unwrap_or(!is_paper), settings.number("block_size", 1..=200)?);
    let thin = settings.thin()?;
    Ok(Box::new(move |context| {
        check_dense(context.target, "a copula sampler")?;
        let facts = context.target.facts();
        let blocks = if uses_blocks { layout(facts, block_size) } else { vec![(0..facts.dimension).collect()] };
        let (local, interval) = (
            local.unwrap_or(LocalKind::suited_to(facts, Learning::Haario)),
            interval.unwrap_or(1000.max(100 * facts.dimension)),
        );
        let recipe = Recipe { source, keep, vine, local_share, local, delayed, blocks, interval, most_refits };
        if recipe.blocks.len() > 1 && recipe.is_independent() {
            return Err(Fault::Model("block updates need a local kernel: set r2 above 0, or blocks=false".into()));
        }
        let pilot = if tries_pilots && facts.blocks.is_empty() { Pilot::fit(context)? } else { None };
        build(pilot, Some(recipe), thin, context)
    }))
}

/// The model's `@block`s and then the other coordinates, each split if it is too large.
fn layout(facts: &Facts, block_size: Option<usize>) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = facts.blocks.iter().map(|block| block.coordinates.clone()).collect();
    groups.push(
        (0..facts.dimension).filter(|coordinate| !groups.iter().any(|group| group.contains(coordinate))).collect(),
    );
    let size = |group: &[usize]| {
        block_size.unwrap_or(if group.len() > LARGEST_BLOCK { LARGEST_BLOCK / 2 } else { LARGEST_BLOCK })
    };
    groups.iter().flat_map(|group| group.chunks(size(group)).map(<[usize]>::to_vec)).collect()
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
