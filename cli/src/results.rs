//! The subcommands that read the folders of earlier runs, and need no cluster.

use std::io::Write;
use std::path::{Path, PathBuf};

use bootproof_harness::Error;
use bootproof_harness::compare::Comparison;
use bootproof_harness::config::ConfigError;
use bootproof_harness::out::OutFolder;
use bootproof_harness::redact::Redactor;
use bootproof_harness::report::{self, ReportData, Verdict};
use bootproof_harness::runner::Exit;
use clap::{Subcommand, ValueEnum};

use crate::options::{path_in, required_verdict};
use crate::terminal::print;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Rebuild a run's reports and diagnoses from its events.jsonl
    Report {
        /// The run's folder
        #[arg(value_name = "DIR")]
        run: PathBuf,
        /// Where to write the reports [default: the run's folder]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Show what changed between runs, and exit 1 on a regression
    Compare {
        /// The folders of one or more runs to measure against
        #[arg(required = true, value_name = "BASE")]
        bases: Vec<PathBuf>,
        /// The folder of the run to judge
        candidate: PathBuf,
        /// The format of the output
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
    },
    /// Join the shards of a split run, and exit as that run would
    Merge {
        /// The folder of each shard
        #[arg(required = true, value_name = "DIR")]
        shards: Vec<PathBuf>,
        /// Where to write the reports [default: ARTIFACT_DIR]
        #[arg(long, env = "BOOTPROOF_OUT", value_name = "DIR")]
        out: Option<PathBuf>,
        /// Exit 1 if the verdict is lower than this [default: what the shards were given]
        #[arg(long, env = "BOOTPROOF_REQUIRE", value_name = "VERDICT", value_parser = required_verdict())]
        require: Option<Verdict>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Table,
    Markdown,
    Json,
}

impl Command {
    pub(crate) fn run(self) -> Result<Exit, Error> {
        match self {
            Self::Report { run, out } => {
                publish(&ReportData::read(&run)?, out.as_ref().unwrap_or(&run)).map(|()| Exit::Passed)
            }
            Self::Compare { bases, candidate, format } => {
                let comparison = Comparison::of(&bases, &candidate)?;
                print(&match format {
                    Format::Table => comparison.plain(),
                    Format::Markdown => comparison.markdown(),
                    Format::Json => format!("{:#}", serde_json::json!(comparison)),
                });
                Ok(if comparison.has_regression() { Exit::Failed } else { Exit::Passed })
            }
            Self::Merge { shards, out, require } => {
                let out = out
                    .or_else(|| path_in("ARTIFACT_DIR"))
                    .ok_or_else(|| ConfigError("`merge` needs a folder for the reports: give `--out DIR`".into()))?;
                if out.join("events.jsonl").exists() {
                    return Err(ConfigError(format!(
                        "{} holds a run of its own: give `--out` another folder",
                        out.display()
                    ))
                    .into());
                }
                let data = report::merge_requiring(&shards, require)?;
                publish(&data, &out)?;
                path_in("GITHUB_STEP_SUMMARY").iter().for_each(|path| report::append(path, &data.markdown()));
                let decision = data.summary.decision();
                // The reasons for an exit code belong on stderr too, since stdout may go to a file.
                for objection in &decision.objections {
                    let _ = writeln!(std::io::stderr(), "{}", objection.message);
                }
                Ok(decision.exit)
            }
        }
    }
}

fn publish(data: &ReportData, out: &Path) -> Result<(), Error> {
    let created = std::fs::create_dir_all(out);
    let _folder = created.is_ok().then(|| OutFolder::for_reports(out, data)).transpose()?;
    let failures = data.summary.cases.iter().filter(|case| case.went_wrong()).map(|case| case.explanation.clone());
    failures.chain(data.summary.closing_lines()).for_each(|line| print(&line));
    // The journal was masked when it was written.
    created.and_then(|()| data.write(out, &Redactor::default())).map_err(|cause| Error::unwritable(out, &cause))?;
    print(&format!("reports: {}", out.display()));
    Ok(())
}
