//! The scenarios, as `cargo test` runs them.

fn main() -> std::process::ExitCode {
    bootproof::test_main(&[])
}
