//! The compile driver: from model text and data to a density that can be sampled.

mod audit;
mod data;
mod density;
mod facts;
mod fitted;
mod hierarchy;
mod intractable;
mod jumps;
mod outputs;
mod workflow;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

pub use outputs::{OutputEvaluator, Outputs, Section, Variable};
use rand::SeedableRng;

use super::check::typed::{self, VariableId};
use super::check::{Functions, check};
pub use super::executable::Listing;
use super::executable::{Executable, Explanation, Optimizer, Stop, run_once};
use super::ir::Program;
use super::lower::{Constant, Context, Evaluation, Findings, Lowering, SAVED};
pub use super::passes::Pipeline;
use super::syntax;
pub use super::syntax::Loader;
use super::syntax::tree::{self, SectionKind};
use crate::interface::data::Data;
use crate::interface::density::{Fault, Part, Rng};
use crate::interface::facts::Facts;
use crate::interface::source::{Diagnostic, Sources};

/// The most numbers that a run may save for one draw.
pub const MOST_COLUMNS: usize = 10_000_000;

/// A model's text, parsed and checked.
#[derive(Clone)]
pub struct Definition {
    sources: Arc<Sources>,
    tree: Arc<tree::Program>,
    program: Arc<typed::Program>,
    functions: Functions,
    /// The passes that its programs go through.
    pub pipeline: Pipeline,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataDeclaration {
    pub name: String,
    pub is_integer: bool,
    /// The number of indices, so 0 for a scalar and 2 for a matrix.
    pub rank: usize,
    /// The upper bound, if it is a variable's name or a whole number.
    pub upper: Option<String>,
}

/// A model with its data.
pub struct Model {
    compiler: Compiler,
    variables: Vec<Variable>,
    /// The same variables, as the checker numbers them.
    saved: Vec<VariableId>,
    dimension: usize,
    /// For each parameter, its unconstrained coordinates.
    coordinates: Vec<std::ops::Range<usize>>,
    posterior: Executable,
    findings: Findings,
    lazy: Lazy,
}

/// What is worked out when it is first asked for.
#[derive(Default)]
struct Lazy {
    facts: OnceLock<Facts>,
    /// By `Part`.
    parts: [OnceLock<Result<Executable, Fault>>; 6],
    /// By `Task`.
    tasks: [OnceLock<Result<Executable, Fault>>; 5],
    standardization: OnceLock<Option<hierarchy::Standardization>>,
    /// Without and with the transformed parameters.
    parameters: [OnceLock<Result<Outputs, Fault>>; 2],
    starts: OnceLock<Option<Program>>,
    /// By the parameters that are given.
    unconstrainers: Mutex<Vec<(Vec<VariableId>, Arc<Executable>)>>,
}

/// All that is needed to lower another program.
struct Compiler {
    context: Context,
    functions: Mutex<Functions>,
    optimizer: Arc<Optimizer>,
}

/// A compiler that has the data, and has yet to run `transformed data`.
struct Bound {
    compiler: Compiler,
    /// Data that hold placeholders.
    absent: Vec<VariableId>,
    rng: Rng,
}

impl Bound {
    /// The `optional` data may be absent.
    fn new(definition: Definition, data: Data, seed: u64, optional: &[VariableId]) -> Result<Self, Fault> {
        let Definition { sources, program, functions, pipeline, .. } = definition;
        let (constants, shapes, fitted) = Default::default();
        let context = Context { sources, program, constants, shapes, fitted };
        let mut compiler = Compiler { context, functions: Mutex::new(functions), optimizer: Optimizer::new(pipeline) };
        let mut rng = Rng::seed_from_u64(!seed);
        let absent = compiler.bind(data, optional, &mut rng)?;
        Ok(Self { compiler, absent, rng })
    }
}

fn fault(sources: &Sources, errors: &[Diagnostic]) -> Fault {
    Fault::Model(sources.render(errors))
}

fn render(sources: &Sources, Explanation { span, message }: Explanation) -> String {
    match span {
        Some(span) => sources.render(&[Diagnostic::new(span, message)]),
        None => format!("error: {message}"),
    }
}

/// For a stop that ends the run.
fn stopped(sources: &Sources, stop: Stop) -> Fault {
    match stop {
        Stop::Fatal(explanation) => Fault::Model(render(sources, *explanation)),
        Stop::Interrupted => Fault::Interrupted,
        Stop::Rejected => Fault::Model("error: the model rejected a point that it must accept".into()),
    }
}

/// Why a run was rejected, on one line.
fn reason(sources: &Sources, Explanation { span, message }: Explanation) -> String {
    span.map_or(message.clone(), |span| format!("{message} ({})", sources.line_of(span)))
}

impl Definition {
    pub fn new(name: &str, text: &str, loader: Loader) -> Result<Self, Fault> {
        let sources = syntax::read(name, text, loader).map_err(Fault::Model)?;
        let tree = syntax::parse(sources.text()).map_err(|errors| fault(&sources, &errors))?;
        let (program, functions) = check(&tree).map_err(|errors| fault(&sources, &errors))?;
        Ok(Self {
            sources: Arc::new(sources),
            tree: Arc::new(tree),
            program: Arc::new(program),
            functions,
            pipeline: Pipeline::full(),
        })
    }

    pub fn syntax_tree(&self) -> String {
        self.tree.to_string()
    }

    pub fn data(&self) -> Vec<DataDeclaration> {
        let bound = |kind: &typed::Kind| match kind {
            typed::Kind::Variable(id) => Some(self.program.locals.variables[*id].name.to_string()),
            typed::Kind::Int(value) => Some(value.to_string()),
            _ => None,
        };
        let declarations = self.program.declarations(SectionKind::Data);
        let described = declarations.map(|(declaration, variable)| DataDeclaration {
            name: variable.name.to_string(),
            is_integer: variable.ty.is_integer(),
            rank: variable.ty.rank(),
            upper: declaration.upper.as_ref().and_then(|upper| bound(&upper.kind)),
        });
        described.collect()
    }

    /// The text with its includes in place.
    pub fn text(&self) -> &str {
        self.sources.text()
    }
}

impl Compiler {
    fn functions(&self) -> MutexGuard<'_, Functions> {
        self.functions.lock().expect("lowering does not panic")
    }

    fn lower<T>(&self, program: impl FnOnce(Lowering) -> Result<T, Vec<Diagnostic>>) -> Result<T, Fault> {
        program(Lowering::new(&self.context, &mut self.functions()))
            .map_err(|errors| fault(&self.context.sources, &errors))
    }

    fn executable(&self, program: Program) -> Executable {
        Executable::new(program, &self.optimizer)
    }

    fn evaluate(
        &self,
        rng: &mut Rng,
        program: impl FnOnce(Lowering) -> Result<Evaluation, Vec<Diagnostic>>,
    ) -> Result<Vec<Constant>, Fault> {
        let constants = self.lower(program)?.constants(|program, keep| run_once(program, rng, keep));
        constants.map_err(|stop| stopped(&self.context.sources, stop))
    }

    /// Runs the `transformed data` block, and finds the shapes of the variables that are saved.
    fn prepare(&mut self, unchecked: &[VariableId], rng: &mut Rng) -> Result<Vec<(VariableId, Variable)>, Fault> {
        let program = self.context.program.clone();
        let mut results = self.evaluate(rng, |lowering| lowering.preparation(unchecked))?.into_iter();
        let transformed = program.declarations(SectionKind::TransformedData).map(|(one, _)| one.variable);
        self.context.constants.extend(transformed.zip(&mut results));
        let (mut saved, mut columns) = (Vec::new(), 0);
        let sections = [Section::Parameters, Section::TransformedParameters, Section::GeneratedQuantities];
        for (kind, section) in SAVED.into_iter().zip(sections) {
            for (declaration, variable) in program.declarations(kind) {
                let shape: Vec<_> = results.by_ref().take(variable.ty.rank()).map(|size| size.as_size()).collect();
                columns += shape.iter().product::<usize>();
                if columns > MOST_COLUMNS {
                    let message =
                        format!("with `{}`, a draw passes the limit of {MOST_COLUMNS} numbers", variable.name);
                    return Err(fault(&self.context.sources, &[Diagnostic::new(variable.span, message)]));
                }
                self.context.shapes.insert(declaration.variable, shape.clone());
                let (name, is_integer) = (variable.name.to_string(), variable.ty.is_integer());
                saved.push((declaration.variable, Variable { name, section, shape, is_integer }));
            }
        }
        Ok(saved)
    }
}

impl Model {
    /// `seed` is for random numbers in `transformed data`.
    pub fn new(definition: Definition, data: Data, seed: u64) -> Result<Self, Fault> {
        Self::build(Bound::new(definition, data, seed, &[])?)
    }

    fn build(Bound { mut compiler, absent, mut rng }: Bound) -> Result<Self, Fault> {
        let (saved, variables): (Vec<_>, Vec<_>) = compiler.prepare(&absent, &mut rng)?.into_iter().unzip();

        let (mut dimension, mut coordinates) = (0, Vec::new());
        for size in compiler.lower(|lowering| lowering.free_sizes())? {
            coordinates.push(dimension..dimension + size);
            dimension += size;
        }
        let density = compiler.lower(|lowering| lowering.density(Part::Posterior))?;
        let (posterior, findings) = (compiler.executable(density.program), density.findings);
        Ok(Self { compiler, variables, saved, dimension, coordinates, posterior, findings, lazy: Lazy::default() })
    }

    /// The number of unconstrained coordinates.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// Parameters, transformed parameters and generated quantities, in the order of their declarations.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub fn emit(&self, listing: Listing) -> String {
        self.posterior.text(listing)
    }

    #[cfg(test)]
    pub fn posterior(&self) -> &Executable {
        &self.posterior
    }

    fn sources(&self) -> &Arc<Sources> {
        &self.compiler.context.sources
    }
}
