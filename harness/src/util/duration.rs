//! Durations as people read them.

use std::time::Duration;

/// A duration as reports print it: `0.42s`, `12.3s`, `4m41s`, `1h30m`.
pub fn brief(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = |large: u64, large_unit, small: u64, small_unit| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    };
    match seconds {
        0..60 => {
            let digits = format!("{:.*}", if seconds < 10 { 2 } else { 1 }, duration.as_secs_f64());
            format!("{}s", digits.trim_end_matches('0').trim_end_matches('.'))
        }
        60..3600 => parts(seconds / 60, 'm', seconds % 60, 's'),
        _ => parts(seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
    }
}

/// Like [`brief`], for a number of seconds from the timeline.
pub fn brief_seconds(seconds: f64) -> String {
    brief(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// Rounds seconds to whole milliseconds, as the reports store them.
pub(crate) fn to_milliseconds(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_brief() {
        let printed = [0.0, 0.421, 5.0, 12.34, 30.0, 281.0, 300.0, 5400.0].map(brief_seconds);
        assert_eq!(printed, ["0s", "0.42s", "5s", "12.3s", "30s", "4m41s", "5m", "1h30m"]);
    }
}
