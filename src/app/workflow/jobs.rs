//! Runs as values that can be sent to another machine, and one fit from chains that were made apart.

use std::path::Path;
use std::sync::Arc;

use rand::RngExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::compile::{Compiled, Program};
use super::fit::Fit;
use super::sample::{self, Observer};
use crate::app::data::Dataset;
use crate::app::error::{Error, Result, fail};
use crate::app::folder::record::{Asked, ModelText, Outcome, Record, Request, Status, VERSION};
use crate::app::table::{self, Table};
use crate::app::{files, folder};
use crate::inference::diagnostics;
use crate::inference::options::stream;
use crate::inference::policy::mixing::Watched;

/// A model and its data, with no need of files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub model: ModelText,
    /// As JSON.
    pub data: Arc<str>,
}

impl Source {
    pub fn compile(&self) -> Result<Compiled> {
        Program::recorded(&self.model)?.compile(Dataset::from_json(self.data.clone())?, self.model.seed)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub source: Source,
    pub asked: Asked,
    pub seed: u64,
}

impl Job {
    pub fn run(&self, observer: Observer) -> Result<Fit> {
        sample::sample(&self.source.compile()?, self.asked.clone(), self.seed, None, observer)
    }

    /// The finished fit in `path`, if there is one. Fails if `path` holds a run of anything else.
    pub fn find(&self, path: &Path, any_seed: bool) -> Result<Option<Fit>> {
        if !folder::holds_run(path) {
            return Ok(None);
        }
        let Record { request, outcome } = folder::read_record(path)?;
        let fingerprints = request.inputs.data.iter().map(|file| &file.fingerprint);
        let differences = [
            ("another model", request.inputs.model.text != self.source.model.text),
            ("other data", fingerprints.ne([&files::fingerprint(&self.source.data)])),
            ("other options", request.options != self.asked),
            ("another seed", !any_seed && request.seed != self.seed),
        ];
        if let Some((what, _)) = differences.iter().find(|(_, differs)| *differs) {
            fail!("{} holds a run with {what}; remove it, or choose another folder", path.display());
        }
        (outcome.status == Status::Finished).then(|| Fit::open(path)).transpose()
    }

    /// A run of its own for each chain. Chains that warm up together would have to be on one machine.
    pub fn split(&self) -> Vec<Job> {
        // Consecutive seeds make lone chains take the modes in turn.
        let first = u64::from(stream(self.seed, 0).random::<u32>());
        let job = |chain: usize| {
            let initial = self.asked.initial.iter().cycle().skip(chain).take(1).cloned().collect();
            let asked = Asked { chains: 1, initial, ..self.asked.clone() };
            Job { source: self.source.clone(), asked, seed: first + chain as u64 }
        };
        (0..self.asked.chains).map(job).collect()
    }

    /// Joins the fits of `split`, thinning each evenly to the length of the shortest, and judges them together.
    pub fn join(&self, parts: &[&Fit]) -> Result<Fit> {
        let Some(first) = parts.first() else { fail!("there are no chains to join") };
        let draws = parts.iter().map(|part| part.record.outcome.draws).min().unwrap_or_default();
        // The chains may have come to different samplers, with different statistics.
        let mut columns = first.columns.clone();
        columns.retain(|column| !table::is_statistic(column) || parts.iter().all(|part| part.columns.contains(column)));
        let thinned = |part: &&Fit| {
            let table = part.read(&columns)?;
            Ok((0..draws).flat_map(|draw| table.row(0, draw * table.draws() / draws)).copied().collect())
        };
        let memory = Table { chains: parts.iter().map(thinned).collect::<Result<_>>()?, columns: columns.clone() };

        let parameters: Vec<String> = first.record.request.parameters().map(|saved| saved.name.clone()).collect();
        let names = [first.columns_of(Some(&parameters))?, vec!["lp__".into()]].concat();
        let kept = memory.select(&names)?;
        let summaries = diagnostics::summarize(&kept.slices(), kept.width());
        let problem = Watched { names: &names, chains: &kept.slices(), summaries: &summaries, modes: 0 };
        let problem = problem.problem().filter(|_| !parameters.is_empty());
        let summaries: Vec<_> = names.into_iter().zip(summaries).collect();
        let mut outcome = Outcome {
            status: Status::Finished,
            reason: "each chain was a run of its own".into(),
            draws,
            diagnostics: sample::diagnose(&summaries, problem.as_slice()),
            ..Outcome::default()
        };
        parts.iter().zip(1..).for_each(|(part, chain)| absorb(&mut outcome, &part.record.outcome, chain));
        let request = Request { options: self.asked.clone(), seed: self.seed, ..first.record.request.clone() };
        let data = Some(self.source.data.clone());
        Ok(Fit { record: Record { outcome, request }, columns, folder: None, data, memory, summaries })
    }
}

/// Adds one chain's work to the whole, with what its sampler found wrong.
fn absorb(whole: &mut Outcome, part: &Outcome, chain: usize) {
    if whole.sampler.is_empty() {
        whole.sampler.clone_from(&part.sampler);
    } else if whole.sampler.split('+').all(|sampler| sampler != part.sampler) {
        whole.sampler += &format!("+{}", part.sampler);
    }
    whole.story.extend(part.story.iter().map(|step| format!("Chain {chain}: {step}")));
    whole.evaluations.values += part.evaluations.values;
    whole.evaluations.gradients += part.evaluations.gradients;
    whole.evaluations.simulations += part.evaluations.simulations;
    whole.approximate = whole.approximate.take().or(part.approximate.clone());
    whole.seconds.compile += part.seconds.compile;
    whole.seconds.sample += part.seconds.sample;
    whole.seconds.write += part.seconds.write;
    let diagnostics = &mut whole.diagnostics;
    for problem in part.diagnostics.problems.iter().filter(|problem| !problem.is_about_mixing) {
        diagnostics.problems.push(problem.clone());
        diagnostics.trusted = false;
    }
    diagnostics.warnings.extend(part.diagnostics.warnings.iter().map(|doubt| format!("in chain {chain}, {doubt}")));
    let rejection = diagnostics.rejected_quantities.take();
    diagnostics.rejected_quantities = rejection.or(part.diagnostics.rejected_quantities.clone());
}

/// Bytes that only this version of vinemc reads.
pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = format!("{VERSION}\n").into_bytes();
    ciborium::into_writer(value, &mut bytes).map_err(|error| Error::Failed(error.to_string()))?;
    Ok(bytes)
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Some(bytes) = bytes.strip_prefix(format!("{VERSION}\n").as_bytes()) else {
        fail!("this comes from another version of vinemc than {VERSION}; only run folders pass between versions");
    };
    ciborium::from_reader(bytes).map_err(|error| Error::Failed(error.to_string()))
}
