use std::process::ExitCode;

/// A small model's run is a few milliseconds, of which the system's allocator would spend a fifth on page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    vinemc::run_command(std::env::args_os()).into()
}
