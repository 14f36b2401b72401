//! The command line's grammar and help.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::app::data::DataSources;
use crate::app::folder::Destination;
use crate::app::workflow::sample::{MOST_CHAINS, MOST_DRAWS};
use crate::compiler::model::Pipeline;

const EXIT_STATUSES: &str = "Exit status: 0 the draws passed every diagnostic; 1 a bad model, bad data or a failure;
2 a bad command line; 3 draws were written but cannot be trusted; 130 interrupted.";

/// Compiles a Stan-like model to machine code and samples its posterior.
#[derive(Parser)]
#[command(name = "vinemc", version, after_help = EXIT_STATUSES, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The model to sample, in a .vmc or .stan file
    #[arg(required = true)]
    pub model: Option<PathBuf>,
    #[command(flatten)]
    pub sample: Sample,
    /// Threads to use; the draws do not depend on it [default: one a core]
    #[arg(long, global = true, value_name = "N", value_parser = count(1, 1024), display_order = 100)]
    pub threads: Option<usize>,
    /// Show no progress and no notes, only results, warnings and errors
    #[arg(short, long, global = true, display_order = 100)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Look for errors in a model, and in its data if given
    Check {
        model: PathBuf,
        #[command(flatten)]
        data: DataOptions,
    },
    /// Summarise a run's draws
    Summary {
        run: PathBuf,
        /// Show only these variables, separated by commas
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        only: Option<Vec<String>>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Continue a run that stopped, or lengthen one that finished
    Resume {
        run: PathBuf,
        /// Go on until each chain has this many draws in all
        #[arg(long, value_name = "N", value_parser = count(1, MOST_DRAWS))]
        draws: Option<usize>,
    },
    /// Draw predictions and generated quantities from a fit, for its own data or new data
    Predict {
        run: PathBuf,
        #[command(flatten)]
        data: DataOptions,
        /// Also write each observation's log-likelihood, as log_lik
        #[arg(long)]
        log_lik: bool,
        /// [default: the fit's]
        #[arg(long, value_name = "N")]
        seed: Option<u64>,
        #[command(flatten)]
        output: OutputOptions,
    },
    /// Rank fits to the same data by leave-one-out cross-validation (PSIS-LOO)
    Compare {
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<PathBuf>,
        /// Show each observation's score and Pareto k instead
        #[arg(long)]
        pointwise: bool,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Write one HTML page with a run's verdict, plots and summary
    Report {
        run: PathBuf,
        /// Plot these variables, separated by commas [default: the first and the least converged]
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        only: Option<Vec<String>>,
        /// [default: report.html in the run's folder]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Find the posterior's mode, with Laplace standard errors
    Optimize {
        model: PathBuf,
        #[command(flatten)]
        data: DataOptions,
        /// Find the mode on the unconstrained scale, not on that of the declared parameters
        #[arg(long)]
        jacobian: bool,
        /// Start from a JSON file of parameter values, or from the end of a run
        #[arg(long, value_name = "FILE")]
        init: Vec<PathBuf>,
        /// For the starting points
        #[arg(long, value_name = "N", default_value_t = 1)]
        seed: u64,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Test a model and its sampler on data simulated from the model (simulation-based calibration)
    Calibrate {
        model: PathBuf,
        #[command(flatten)]
        data: DataOptions,
        /// The number of data sets to simulate and fit
        #[arg(long, value_name = "N", default_value_t = 200, value_parser = count(20, 1_000_000))]
        fits: usize,
        /// A back end with its settings [default: chosen for each fit]
        #[arg(long, value_name = "NAME")]
        sampler: Option<String>,
        /// [default: random]
        #[arg(long, value_name = "N")]
        seed: Option<u64>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print the log density, its gradient and the outputs at given points
    Density {
        model: PathBuf,
        #[command(flatten)]
        data: DataOptions,
        /// A JSON list of points on the unconstrained scale
        #[arg(long, value_name = "FILE")]
        at: PathBuf,
        /// Also time the compiler and one gradient
        #[arg(long)]
        time: bool,
    },
    /// Print a stage of the compiler
    Emit {
        stage: EmitStage,
        /// Run no pass after this one
        #[arg(long, value_name = "PASS", value_parser = ["lower"].into_iter().chain(Pipeline::full().names()).collect::<Vec<_>>())]
        after: Option<String>,
        model: PathBuf,
        #[command(flatten)]
        data: DataOptions,
    },
    /// Print a script that completes vinemc's commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Sample {
    #[command(flatten)]
    pub data: DataOptions,
    /// A back end with its settings, such as nuts or 'cimh(prerun=5000)' [default: chosen for the model]
    #[arg(long, value_name = "NAME")]
    pub sampler: Option<String>,
    /// The same seed gives the same draws [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The number of chains
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = count(1, MOST_CHAINS))]
    pub chains: usize,
    /// Keep exactly this many draws a chain [default: 1000, and more until converged]
    #[arg(long, value_name = "N", value_parser = count(1, MOST_DRAWS))]
    pub draws: Option<usize>,
    /// Warm up for exactly this many steps a chain [default: until settled]
    #[arg(long, value_name = "N", value_parser = count(0, MOST_DRAWS))]
    pub warmup: Option<usize>,
    /// Start from a JSON file of parameter values, or from the end of a run; repeat it to start chains apart
    #[arg(long, value_name = "FILE")]
    pub init: Vec<PathBuf>,
    /// Write only these variables, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub save: Option<Vec<String>>,
    /// Draw from the prior instead, with predictions of the data
    #[arg(long, conflicts_with_all = ["sampler", "warmup", "init"])]
    pub prior: bool,
    #[command(flatten)]
    pub output: OutputOptions,
}

#[derive(Args)]
pub struct DataOptions {
    /// A JSON, CSV or TSV file; may be repeated
    #[arg(short, long, value_name = "FILE")]
    data: Vec<PathBuf>,
    /// Give a data variable a JSON value, a column, or a matrix of columns: N=10, y=weight, X=age,dose
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
}

#[derive(Args)]
pub struct OutputOptions {
    /// The folder to write [default: a new numbered one under runs/]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace the run that the output folder holds
    #[arg(long, requires = "output")]
    overwrite: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum EmitStage {
    /// The syntax tree
    Ast,
    /// The log density
    Ir,
    /// The log density with its gradient
    Gradient,
    /// What Cranelift is given
    Clif,
}

fn count(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=most as u64)
}

impl DataOptions {
    pub fn sources(self) -> DataSources {
        DataSources { files: self.data, set: self.set }
    }
}

impl OutputOptions {
    pub fn destination(self) -> Destination {
        match self.output {
            Some(path) => Destination::Named { path, overwrite: self.overwrite },
            None => Destination::Numbered("runs".into()),
        }
    }
}
