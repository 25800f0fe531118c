//! The command line.

fn main() -> std::process::ExitCode {
    wasmcmd::run(wasmcmd::cli::main())
}
