//! The `vinemc` command, as a user runs it.

mod after_fit;
mod approximating;
mod data_files;
mod exact_answers;
mod examples;
mod inspecting;
mod new_data;
mod sampling;
#[cfg(unix)]
mod surviving;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_vinemc");

/// A normal mean with known noise. Its posterior is normal(1.6, sqrt(0.2)).
const NORMAL: &str = "
data { int N; vector[N] y; }
parameters { real mu; }
model { mu ~ normal(0, 1); y ~ normal(mu, 1); }
generated quantities { real next = normal_rng(mu, 1); }
";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The folders inside one of the repository's, in order.
fn folders_in(path: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(in_repository(path)).unwrap().map(|entry| entry.unwrap().path());
    let mut folders: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    folders.sort();
    assert!(!folders.is_empty());
    folders
}

/// A working directory of its own.
struct Project(TempDir);

struct Done {
    status: Option<i32>,
    output: String,
    messages: String,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let project = Project(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    /// Holds `NORMAL` as m.vmc, with data in d.json.
    fn normal() -> Self {
        Self::new(&[("m.vmc", NORMAL), ("d.json", r#"{"N": 4, "y": [1, 2.5, 1.5, 3]}"#)])
    }

    fn copy_of(folder: &Path) -> Self {
        let project = Self::new(&[]);
        for file in fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|file| file.path().is_file()) {
            fs::copy(file.path(), project.0.path().join(file.file_name())).unwrap();
        }
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn record(&self, run: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{run}/run.json"))).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    fn run(&self, line: &str) -> Done {
        self.command(line).output().unwrap().into()
    }

    /// The text of each chain file.
    fn chains(&self, run: &str) -> Vec<String> {
        (1..).map_while(|chain| fs::read_to_string(self.path(&format!("{run}/chain_{chain}.csv"))).ok()).collect()
    }

    /// One column's draws, by chain.
    fn column(&self, run: &str, name: &str) -> Vec<Vec<f64>> {
        let of = |text: &String| {
            let mut rows = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(','));
            let index = rows.next().unwrap().position(|column| column == name).unwrap_or_else(|| panic!("no {name}"));
            rows.map(|mut row| row.nth(index).unwrap().parse().unwrap()).collect()
        };
        self.chains(run).iter().map(of).collect()
    }

    /// Holds a column's mean, and its standard deviation if given, to five Monte Carlo standard errors.
    #[track_caller]
    fn assert_moments(&self, run: &str, name: &str, mean: f64, sd: Option<f64>) {
        let draws = self.column(run, name);
        let squares = draws.iter().map(|chain| chain.iter().map(|x| (x - mean).powi(2)).collect()).collect();
        for (chains, exact) in [(draws, mean)].into_iter().chain(sd.map(|sd| (squares, sd * sd))) {
            let chains: Vec<&[f64]> = chains.iter().map(Vec::as_slice).collect();
            let found = vinemc::inference::diagnostics::summarize(&chains, 1)[0];
            assert!((found.mean - exact).abs() <= 5.0 * found.mcse, "{name}: {exact} is due, but found {found:?}");
        }
    }
}

impl From<Output> for Done {
    fn from(done: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Done { status: done.status.code(), output: text(done.stdout), messages: text(done.stderr) }
    }
}

impl Done {
    #[track_caller]
    fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.output, self.messages);
        self
    }

    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.messages.contains(words), "{words:?} is not in: {}", self.messages);
        self
    }

    #[track_caller]
    fn prints(self, words: &str) -> Self {
        assert!(self.output.contains(words), "{words:?} is not in: {}", self.output);
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.output).unwrap()
    }
}

#[track_caller]
fn assert_close(found: &Value, exact: f64, tolerance: f64) {
    assert!((found.as_f64().unwrap_or(f64::NAN) - exact).abs() <= tolerance, "{exact} is due, but found {found}");
}
