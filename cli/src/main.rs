//! The `bootproof` command.

fn main() -> std::process::ExitCode {
    bootproof::main(&[])
}
