use std::process::ExitCode;

fn main() -> ExitCode {
    vinemc::run_command(std::env::args_os()).into()
}
