use std::process::ExitCode;

fn main() -> ExitCode {
    vinemc::edge::cli::main(std::env::args_os()).into()
}
