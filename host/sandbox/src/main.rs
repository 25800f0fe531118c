//! The supervisor alone, for remote hosts.

fn main() -> std::process::ExitCode {
    wasmcmd_sandbox::supervise()
}
