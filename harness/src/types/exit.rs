//! Exit codes.

use super::{Signal, Verdict};

/// How the process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Everything selected passed, and nothing was left behind.
    Passed = 0,
    /// A scenario or the clean-up failed, or the verdict is lower than required.
    Failed = 1,
    /// Bad flags or config, or an unknown scenario. Nothing was touched.
    Usage = 2,
    /// The environment failed: a missing program, no cluster, a failed install.
    Environment = 3,
    /// SIGINT or SIGQUIT.
    Interrupted = 130,
    /// SIGTERM, SIGHUP, or another signal that ends a job.
    Terminated = 143,
}

impl Exit {
    pub(crate) fn of(verdict: Verdict, required: Option<Verdict>) -> Self {
        match verdict {
            Verdict::Error => Self::Environment,
            Verdict::Failed => Self::Failed,
            _ if Some(verdict) < required => Self::Failed,
            _ => Self::Passed,
        }
    }
}

impl From<Signal> for Exit {
    fn from(signal: Signal) -> Self {
        if signal.is_typed() { Self::Interrupted } else { Self::Terminated }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_below_the_required_one_fails() {
        assert_eq!(Exit::of(Verdict::Rehearsal, None), Exit::Passed);
        assert_eq!(Exit::of(Verdict::Rehearsal, Some(Verdict::Partial)), Exit::Failed);
        assert_eq!(Exit::of(Verdict::Partial, Some(Verdict::Conformant)), Exit::Failed);
        assert_eq!(Exit::of(Verdict::Conformant, Some(Verdict::Partial)), Exit::Passed);
        assert_eq!(Exit::of(Verdict::Error, Some(Verdict::Partial)), Exit::Environment);
    }
}
