//! What inference is told about a model. Evaluating the density needs none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Model, Section, Variable, jumps};
use crate::compiler::check::typed::Declaration;
use crate::compiler::lower::observed;
use crate::compiler::syntax::tree::{Form, SectionKind};
use crate::interface::density::{Density, Part};
use crate::interface::facts::{Facts, ParameterBlock};

/// Transformed parameters past this many, or past the dimension, are thinned out: diagnosing each costs more than
/// drawing it, and a long one is mostly fitted values, which are alike.
const MOST_WATCHED: usize = 100;
/// Values of each data variable that show its scale.
const SAMPLED: usize = 32;

impl Model {
    pub(super) fn gather_facts(&self) -> Facts {
        let (annotated, cost) = (&self.compiler.context.program.facts, self.posterior.cost());
        let (parameters, derived): (Vec<_>, Vec<_>) =
            self.variables.iter().partition(|variable| variable.section == Section::Parameters);
        Facts {
            dimension: self.dimension,
            parameter_names: parameters.into_iter().flat_map(Variable::columns).collect(),
            transformed_names: self.watched().into_iter().map(|(_, name)| name).collect(),
            variables: self.coordinates.clone(),
            spheres: self.spheres(),
            data_samples: self.data_samples(),
            has_open_loop: self.posterior.has_open_loop(),
            derived_count: derived.iter().map(|variable| variable.shape.iter().product::<usize>()).sum(),
            blocks: self.blocks(),
            jump: if annotated.nonsmooth { None } else { self.jump() },
            has_likelihood: self.findings.has_likelihood,
            intractable: self.findings.intractable,
            has_surrogate: self.findings.has_surrogate,
            value_cost: cost.value,
            gradient_cost: cost.gradient,
            ..annotated.clone()
        }
    }

    /// The transformed parameters to watch, each with its place among them all.
    pub(super) fn watched(&self) -> Vec<(usize, String)> {
        let transformed =
            || self.variables.iter().filter(|variable| variable.section == Section::TransformedParameters);
        let size = |variable: &Variable| variable.shape.iter().product::<usize>();
        let room = MOST_WATCHED.max(self.dimension);
        let fits = |&most: &usize| transformed().map(|variable| size(variable).min(most)).sum::<usize>() <= room;
        let (most, mut start, mut watched) = ((1..=room).rfind(fits).unwrap_or(1), 0, Vec::new());
        for variable in transformed() {
            let stride = size(variable).div_ceil(most).max(1);
            watched.extend((start..).zip(variable.columns()).step_by(stride));
            start += size(variable);
        }
        watched
    }

    /// The columns of `@periodic` parameters with their bounds, unless those move with other parameters.
    pub fn circles(&self) -> BTreeMap<String, [f64; 2]> {
        let parameters = self.compiler.context.program.declarations(SectionKind::Parameters).zip(&self.variables);
        let periodic = parameters.zip(&self.coordinates).filter(|(((declaration, _), _), _)| declaration.is_periodic);
        let (columns, ranges): (Vec<_>, Vec<_>) =
            periodic.map(|((_, variable), range)| (variable.columns(), range.clone())).unzip();
        if columns.is_empty() {
            return BTreeMap::new();
        }
        let (columns, names) = (BTreeSet::from_iter(columns.into_iter().flatten()), &self.facts().parameter_names);
        // The sign of a zero picks the side of the seam.
        let values = |elsewhere: f64, zero: f64| {
            let (mut point, mut values) = (vec![elsewhere; self.dimension], vec![0.0; names.len()]);
            for range in &ranges {
                point[range.clone()].chunks_exact_mut(2).for_each(|pair| pair.copy_from_slice(&[-1.0, zero]));
            }
            self.evaluator(Part::Tractable).ok()?.constrain(&point, &mut values).ok().map(|()| values)
        };
        let bounds =
            |elsewhere| Some(Vec::from_iter(values(elsewhere, -0.0)?.into_iter().zip(values(elsewhere, 0.0)?)));
        let pairs = bounds(0.3).into_iter().flatten().zip(bounds(-0.6).into_iter().flatten());
        let fixed = names.iter().zip(pairs).filter(|(name, (one, other))| columns.contains(*name) && one == other);
        fixed.map(|(name, (bounds, _))| (name.clone(), bounds.into())).collect()
    }

    fn spheres(&self) -> Vec<Range<usize>> {
        let parameters = self.compiler.context.program.declarations(SectionKind::Parameters).zip(&self.variables);
        let split = |(((declaration, _), variable), range): (((&Declaration, _), &Variable), &Range<usize>)| {
            let size = if declaration.form == Form::UnitVector {
                *variable.shape.last()?
            } else {
                declaration.is_periodic.then_some(2)?
            };
            Some(range.clone().step_by(size).map(move |start| start..start + size))
        };
        parameters.zip(&self.coordinates).filter_map(split).flatten().collect()
    }

    /// Of the observations, if they are known.
    fn data_samples(&self) -> Vec<Vec<f64>> {
        let context = &self.compiler.context;
        let observed: Vec<_> =
            observed(&context.program, &self.compiler.functions()).iter().map(|one| one.variable).collect();
        let all = context.program.declarations(SectionKind::Data).map(|(declaration, _)| declaration.variable);
        let sample = |variable| {
            let numbers = &context.constants.get(&variable)?.numbers;
            let spaced = (0..numbers.bits.len()).step_by(numbers.bits.len().div_ceil(SAMPLED).max(1));
            let mut values: Vec<f64> =
                spaced.filter_map(|at| Some(numbers.get(at)?.to_real())).filter(|x| x.is_finite()).collect();
            values.sort_unstable_by(f64::total_cmp);
            (values.len() > 1).then_some(values)
        };
        let samples: Vec<_> = observed.into_iter().filter_map(sample).collect();
        if samples.is_empty() { all.filter_map(sample).collect() } else { samples }
    }

    fn blocks(&self) -> Vec<ParameterBlock> {
        let mut blocks = Vec::<ParameterBlock>::new();
        let parameters = self.compiler.context.program.declarations(SectionKind::Parameters);
        for ((declaration, _), range) in parameters.zip(&self.coordinates) {
            let Some(name) = &declaration.block else { continue };
            match blocks.iter_mut().find(|block| block.name == *name) {
                Some(block) => block.coordinates.extend(range.clone()),
                None => blocks.push(ParameterBlock { name: name.clone(), coordinates: range.clone().collect() }),
            }
        }
        blocks
    }

    /// The line at which the density is found to jump.
    fn jump(&self) -> Option<String> {
        let switches = Some(&self.findings.switches).filter(|switches| !switches.is_empty())?;
        let probe = self.compiler.executable(self.compiler.lower(|lowering| lowering.probe(switches)).ok()?);
        jumps::find(&probe, self.dimension, switches.len()).map(|switch| self.sources().line_of(switches[switch]))
    }
}
