//! The subcommands.

use std::path::PathBuf;

use bootproof_harness::config::{Config, ConfigError, ExistingCluster};
use bootproof_harness::doctor::Level;
use bootproof_harness::files::{resolve, shell_word};
use bootproof_harness::matrix::{Matrix, Sweep};
use bootproof_harness::runner::{self, Exit, Runner};
use bootproof_harness::scenario::select;
use bootproof_harness::{Error, Scenario};
use clap::{CommandFactory, FromArgMatches, Parser};
use serde_json::{Value, json};

use crate::options::{ClusterOptions, RunOptions, ScenarioFiles, path_in, working_folder};
use crate::runtime::{block_on, provider};
use crate::terminal::print;

/// Proves that KubeVirt VMs boot a discovery ISO, obey their BMC and join a hosted cluster.
#[derive(Parser)]
#[command(
    name = "bootproof",
    version,
    after_help = "Exit codes: 0 passed, 1 failed, 2 bad flags or config, 3 the environment failed, \
                  130 or 143 interrupted."
)]
enum Command {
    /// Boot a cluster, install the operators, run scenarios, clean up and report
    Run(RunOptions),
    /// Boot a cluster, install every operator, and leave it running; needs --state
    Up(ClusterOptions),
    /// Remove what a state folder says was created
    Down {
        /// The folder that `up` or `run` was given [default: SHARED_DIR]
        #[arg(long, env = "BOOTPROOF_STATE", value_name = "DIR")]
        state: Option<PathBuf>,
        /// A kubeconfig with a new login to that folder's cluster [default: the one that was recorded]
        #[arg(long, value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
        /// The context with that login
        #[arg(long, value_name = "NAME")]
        context: Option<String>,
    },
    /// List what earlier runs left on a cluster, with no state folder; --delete removes it
    Sweep(crate::sweep::Options),
    /// Run combinations of versions, and print a grid; a second call resumes; needs --out
    Matrix {
        /// A YAML file with the axes
        file: PathBuf,
        /// Also run the cells that have a result already
        #[arg(long)]
        fresh: bool,
        #[command(flatten)]
        options: RunOptions,
    },
    #[command(flatten)]
    Results(crate::results::Command),
    /// Give each scenario's pass and flake rate over many runs, its times, and its first bad run
    History(crate::history::Options),
    /// Print an in-toto statement of a run, for cosign to sign
    Attest {
        /// The run's folder
        #[arg(value_name = "DIR")]
        run: PathBuf,
    },
    /// Check a run's folder against its statement, and exit 1 if it differs; checks no signature
    Verify {
        /// The run's folder
        #[arg(value_name = "DIR")]
        run: PathBuf,
        /// A file with what `attest` printed
        statement: PathBuf,
    },
    /// Act as an extension of openshift-tests
    Ote(crate::ote::Options),
    /// Check the machine, and the cluster if there is one, for what a run would meet
    Doctor(RunOptions),
    /// Say why a host, a cluster or an operator is stuck, on any cluster or in a must-gather; changes nothing
    Diagnose(crate::diagnose::Options),
    /// Follow a guest's serial console, on the cluster that a state folder names
    Console(crate::console::Options),
    /// Print the objects that a run would apply
    Render {
        #[command(flatten)]
        options: RunOptions,
        /// Also read the bundles of manifests, which may download them
        #[arg(long)]
        bundles: bool,
    },
    /// Print every image that a run would pull, one reference a line
    Images(RunOptions),
    /// Find the mistakes in manifests that a schema lets through
    Lint {
        /// Files or folders, or - for standard input, which is also read when none is given
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the scenarios
    List {
        #[command(flatten)]
        files: ScenarioFiles,
        /// A YAML config file, for its scenario files
        #[arg(long, env = "BOOTPROOF_CONFIG", value_name = "FILE")]
        config: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// List the ways in which --fault can break the lab
    Faults {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn run(catalog: &[Scenario]) -> Result<Exit, Error> {
    let matches = crate::terminal::matches(Command::command());
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let (matches, here) = (matches.subcommand().map_or(&matches, |(_, matches)| matches), working_folder(false));
    let runner = |options: &RunOptions| {
        let (config, catalog) = options.config_and_catalog(matches, &here, catalog)?;
        let selected = select(&catalog, &config)?;
        let command = format!("{} run{}", program(), options.to_command_line(&config));
        Runner::new(config, &catalog, selected, command, provider)
    };
    match command {
        Command::Run(options) => match options.exit_with_nothing_to_rerun(matches, &here)? {
            Some(exit) => Ok(exit),
            None => block_on(runner(&options)?.run()),
        },
        Command::Doctor(options) => block_on(async {
            let findings = runner(&options)?.doctor().await;
            print(
                &findings
                    .iter()
                    .map(|finding| format!("{:8}{finding}", finding.level).replace('\n', "\n      "))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
            Ok::<_, Error>(if findings.iter().any(|finding| finding.level == Level::Error) {
                Exit::Environment
            } else {
                Exit::Passed
            })
        }),
        Command::Render { options, bundles } => block_on(async {
            let objects =
                runner(&options)?.render(bundles).await.map_err(|failure| ConfigError(failure.to_string()))?;
            print(&bootproof_harness::render::masked(&objects));
            Ok::<_, Error>(Exit::Passed)
        }),
        Command::Images(options) => block_on(async { crate::images::run(runner(&options)?).await }),
        Command::Up(options) => {
            let config = options.config(matches, &here)?;
            config.state.as_ref().ok_or_else(|| {
                ConfigError("`up` needs a folder in which to record the cluster: give `--state DIR`".into())
            })?;
            block_on(
                Runner::new(
                    config,
                    catalog,
                    Vec::new(),
                    format!("{} up{}", program(), options.to_command_line()),
                    provider,
                )?
                .run(),
            )
        }
        Command::Down { state, kubeconfig, context } => {
            let state = state.or_else(|| path_in("SHARED_DIR")).ok_or_else(|| {
                ConfigError("`down` needs the folder that names the cluster: give `--state DIR`".into())
            })?;
            let mut login = ExistingCluster::default();
            (login.kubeconfig, login.context) = (kubeconfig.map(|file| resolve(&file, &here)), context);
            block_on(runner::down_with(&resolve(&state, &here), login, provider))
        }
        Command::Matrix { file, fresh, mut options } => {
            let matrix = Matrix::load(&resolve(&file, &here))?;
            let repeated = options.to_command_line(&Config::default());
            let command = format!("{} matrix {}{repeated}", program(), shell_word(&file));
            options.cluster.config = options.cluster.config.or(matrix.config.clone());
            let (config, catalog) = options.config_and_catalog(matches, &here, catalog)?;
            let sweep = Sweep {
                selected: select(&catalog, &config)?,
                config,
                catalog: &catalog,
                command,
                providers: provider,
                is_fresh: fresh,
            };
            block_on(async {
                let (grid, exit) = sweep.run(&matrix).await?;
                print(&grid);
                Ok::<_, Error>(exit)
            })
        }
        Command::Console(options) => crate::console::run(options),
        Command::Diagnose(options) => block_on(crate::diagnose::run(options)),
        Command::Sweep(options) => block_on(crate::sweep::run(options)),
        Command::Results(command) => command.run(),
        Command::History(options) => crate::history::run(options),
        Command::Attest { run } => crate::attest::attest(&run),
        Command::Verify { run, statement } => crate::attest::verify(&run, &statement),
        Command::Ote(options) => crate::ote::run(options, matches, catalog),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "bootproof", &mut script);
            print(&String::from_utf8_lossy(&script));
            Ok(Exit::Passed)
        }
        Command::Lint { files, json } => Ok(crate::lint::run(&files, json)?),
        Command::List { files, config, json } => {
            let mut config = config.map(|file| Config::load(&resolve(&file, &here))).transpose()?.unwrap_or_default();
            files.put_into(&mut config, &here);
            let catalog = bootproof_harness::scenario_file::load(catalog, &mut config)?;
            let rows = catalog
                .iter()
                .map(|scenario| json!({"name": scenario.name, "suite": scenario.suite, "claim": scenario.claim}));
            Ok(print_rows(rows.collect(), &["name", "suite", "claim"], json))
        }
        Command::Faults { json } => {
            Ok(print_rows(crate::lab::faults()?, &["name", "scenario", "diagnosis", "description"], json))
        }
    }
}

/// The name by which this program was called, quoted for a shell.
fn program() -> String {
    std::env::args_os().next().map_or("bootproof".into(), shell_word)
}

/// Prints JSON, or a table of `columns`.
fn print_rows(rows: Vec<Value>, columns: &[&str], as_json: bool) -> Exit {
    let cells =
        |row: &Value| columns.iter().map(|column| row[column].as_str().unwrap_or_default().to_owned()).collect();
    print(&if as_json {
        format!("{:#}", json!(rows))
    } else {
        bootproof_harness::report::align(&rows.iter().map(cells).collect::<Vec<_>>())
    });
    Exit::Passed
}
