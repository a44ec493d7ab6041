//! Errors and logs on their way to standard error, with the secrets masked.

use std::io::{self, Write};

use bootproof_harness::redact::mask;

/// Standard error, with secrets masked. Each write must be a whole message, as the logger's are.
pub(crate) struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(mask(&String::from_utf8_lossy(message)).as_bytes()).map(|()| message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Prints a line on standard error.
pub(crate) fn complain(text: &str) {
    let _ = MaskedStderr.write_all(format!("{text}\n").as_bytes());
}

/// Masks secrets in panic messages. A message with no secret goes to Rust's own hook, which adds the backtrace.
pub(crate) fn mask_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match panic.to_string() {
        message if mask(&message) == message => usual(panic),
        message => complain(&message),
    }));
}

/// Parses the arguments, or exits. Output is masked, since clap quotes bad values and shows variables in its help.
pub(crate) fn matches(command: clap::Command) -> clap::ArgMatches {
    command.try_get_matches().unwrap_or_else(|error| {
        let message = error.to_string();
        match (mask(&message) == message, error.use_stderr()) {
            (true, _) => error.exit(),
            (false, true) => complain(message.trim_end()),
            (false, false) => print(&message),
        }
        std::process::exit(error.exit_code())
    })
}

/// Prints to standard output, with secrets masked.
pub(crate) fn print(text: &str) {
    // A reader such as `head` may close the pipe.
    let _ = writeln!(io::stdout(), "{}", mask(text.trim_end()));
}
