//! The signals that end a terminal or a job.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray)]
pub(crate) enum Signal {
    #[strum(to_string = "SIGINT")]
    Interrupt,
    #[strum(to_string = "SIGQUIT")]
    Quit,
    #[strum(to_string = "SIGTERM")]
    Terminate,
    #[strum(to_string = "SIGHUP")]
    Hangup,
    #[strum(to_string = "SIGUSR1")]
    User1,
    #[strum(to_string = "SIGUSR2")]
    User2,
    #[strum(to_string = "SIGALRM")]
    Alarm,
    #[strum(to_string = "SIGXCPU")]
    CpuLimit,
    #[strum(to_string = "SIGXFSZ")]
    FileSizeLimit,
}

impl Signal {
    pub(crate) fn number(self) -> i32 {
        use rustix::process::Signal as Raw;

        let raw = match self {
            Self::Interrupt => Raw::INT,
            Self::Quit => Raw::QUIT,
            Self::Terminate => Raw::TERM,
            Self::Hangup => Raw::HUP,
            Self::User1 => Raw::USR1,
            Self::User2 => Raw::USR2,
            Self::Alarm => Raw::ALARM,
            Self::CpuLimit => Raw::XCPU,
            Self::FileSizeLimit => Raw::XFSZ,
        };
        raw.as_raw()
    }

    /// Whether a key in the terminal sends this signal.
    pub(crate) fn is_typed(self) -> bool {
        matches!(self, Self::Interrupt | Self::Quit)
    }

    /// Whether this signal is a request to stop. The other signals report an event, and one event may send several.
    pub(crate) fn is_order(self) -> bool {
        self.is_typed() || self == Self::Terminate
    }

    /// Whether this signal aborts the clean-up that `earlier` began. SIGTERM after SIGHUP does not, since a session
    /// that ends sends both.
    pub(crate) fn insists_after(self, earlier: Self) -> bool {
        self.is_typed() || (self.is_order() && earlier.is_order())
    }

    /// The signal that counts from now on, when this one follows `earlier`.
    pub(crate) fn after(self, earlier: Option<Self>) -> Self {
        earlier.filter(|_| !self.is_order()).unwrap_or(self)
    }
}

#[cfg(test)]
mod tests {
    use super::Signal::*;

    #[test]
    fn only_a_second_order_gives_up_the_clean_up() {
        for (earlier, next) in [(Hangup, Hangup), (Hangup, Terminate), (Terminate, Hangup), (CpuLimit, CpuLimit)] {
            assert!(!next.insists_after(earlier), "{earlier}, then {next}");
        }
        for (earlier, next) in [(Interrupt, Interrupt), (Terminate, Terminate), (Hangup, Quit), (Interrupt, Terminate)]
        {
            assert!(next.insists_after(earlier), "{earlier}, then {next}");
        }
        assert!(Terminate.insists_after(Hangup.after(Some(Terminate))));
        assert!(Terminate.insists_after(Terminate.after(Some(Hangup))));
    }
}
