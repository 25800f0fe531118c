//! The command line.

fn main() -> std::process::ExitCode {
    wasmcmd::command_line()
}
