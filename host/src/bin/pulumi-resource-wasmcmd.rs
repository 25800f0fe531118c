//! The Pulumi provider. Named `pulumi-resource-command`, it stands in for pulumi-command.

fn main() -> std::process::ExitCode {
    wasmcmd::provider()
}
