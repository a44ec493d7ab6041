//! The options that `run`, `up` and `cargo test` share. A flag overrides an environment variable, which overrides the
//! config file.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use bootproof_harness::config::{ClusterKind, Config, ConfigError, FlakeFormat, Keep, RealSource, Shard, Span};
use bootproof_harness::files::{resolve, shell_word};
use bootproof_harness::names::COMPONENTS;
use bootproof_harness::report::{Unfinished, Verdict};
use bootproof_harness::runner::Exit;
use bootproof_harness::scenario::Suites;
use bootproof_harness::{Scenario, scenario_file};
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args};
use strum::VariantNames;

#[derive(Args)]
pub(crate) struct ClusterOptions {
    /// Where the management cluster comes from [default: local]
    #[arg(long, env = "BOOTPROOF_CLUSTER", value_parser = one_of::<ClusterKind>(ClusterKind::VARIANTS))]
    cluster: Option<ClusterKind>,
    /// A YAML config file
    #[arg(long, env = "BOOTPROOF_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Where to write the reports [default: ARTIFACT_DIR, or for a run a new folder in ./reports]
    #[arg(long, env = "BOOTPROOF_OUT", value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write junit.xml in the form that Sippy reads, as one suite of this name
    #[arg(long, env = "BOOTPROOF_JUNIT_SUITE", value_name = "NAME")]
    junit_suite: Option<String>,
    /// Use the cluster that this folder names, or record there the one that is booted [default: SHARED_DIR]
    #[arg(long, env = "BOOTPROOF_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// Leave everything that the run created, including the cluster
    #[arg(long, env = "BOOTPROOF_KEEP", value_parser = BoolishValueParser::new())]
    keep: bool,
    /// Like --keep, but only if something went wrong
    #[arg(long, env = "BOOTPROOF_KEEP_ON_FAILURE", value_parser = BoolishValueParser::new())]
    keep_on_failure: bool,
    /// With --cluster existing: the kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, env = "BOOTPROOF_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// With --cluster existing: the context [default: the current one]
    #[arg(long, env = "BOOTPROOF_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// With --cluster existing: install the operators that are missing, and remove them again
    #[arg(long, env = "BOOTPROOF_INSTALL", value_parser = BoolishValueParser::new())]
    install: bool,
    /// With --cluster existing: make the changes that `doctor` prints, and restore the old values
    #[arg(long, env = "BOOTPROOF_RECONFIGURE", value_parser = BoolishValueParser::new())]
    reconfigure: bool,
    /// With --cluster kind: model this component and those earlier in the boot chain, or `all`
    #[arg(long = "model", env = "BOOTPROOF_MODEL", value_name = "COMPONENT", value_delimiter = ',')]
    models: Vec<String>,
    /// Run the real programs of a component, or of `all`, in the lab: from a folder, an image or the pinned release
    #[arg(long, env = "BOOTPROOF_REAL", value_name = "COMPONENT[=SOURCE]")]
    real: Vec<String>,
    /// Give the lab the CRDs in this folder in place of its own
    #[arg(long, env = "BOOTPROOF_CRDS", value_name = "DIR")]
    crds: Option<PathBuf>,
    /// Break the lab on purpose; `bootproof faults` lists the ways
    #[arg(long = "fault", env = "BOOTPROOF_FAULT", value_name = "NAME", value_delimiter = ',')]
    faults: Vec<String>,
}

#[derive(Args)]
pub(crate) struct ScenarioFiles {
    /// YAML files of scenarios, or folders of them; these run unless others are chosen
    #[arg(long = "scenario-file", env = "BOOTPROOF_SCENARIO_FILE", value_name = "FILE", num_args = 1..)]
    scenario_files: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct RunOptions {
    /// A scenario to run; give it again for more
    #[arg(long = "scenario", env = "BOOTPROOF_SCENARIO", value_name = "NAME", value_delimiter = ',')]
    scenarios: Vec<String>,
    #[command(flatten)]
    files: ScenarioFiles,
    /// A suite to run [default: core, unless scenarios are named]
    #[arg(long, env = "BOOTPROOF_SUITE", value_parser = one_of::<Suites>(Suites::VARIANTS))]
    suite: Option<Suites>,
    /// Exit 1 if the verdict is lower than this
    #[arg(long, env = "BOOTPROOF_REQUIRE", value_name = "VERDICT", value_parser = required_verdict())]
    require: Option<Verdict>,
    /// How many scenarios may run at once [default: 4, and one more for each copy of the hosts]
    #[arg(long, env = "BOOTPROOF_JOBS", value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// How many sets of the hosts may exist at once, so that scenarios need not take turns with them [default: 1]
    #[arg(long, env = "BOOTPROOF_HOST_SETS", value_name = "N")]
    host_sets: Option<NonZeroUsize>,
    /// Run the scenarios that did not pass in that run, on its cluster
    #[arg(long, env = "BOOTPROOF_RERUN_FAILED", value_name = "DIR")]
    rerun_failed: Option<PathBuf>,
    /// Try a scenario that went wrong this many more times [default: 0]
    #[arg(long, env = "BOOTPROOF_RETRIES", value_name = "N")]
    retries: Option<u8>,
    /// Report a flaky scenario in JUnit as this tool expects it [default: prow]
    #[arg(long, env = "BOOTPROOF_FLAKES", value_name = "READER")]
    #[arg(value_parser = one_of::<FlakeFormat>(FlakeFormat::VARIANTS))]
    flakes: Option<FlakeFormat>,
    /// Stop, report and clean up after this long, such as 90m
    #[arg(long, env = "BOOTPROOF_DEADLINE", value_name = "DURATION")]
    #[arg(value_parser = |text: &str| Span::try_from(text.to_owned()))]
    deadline: Option<Span>,
    /// Run only part I of N of the scenarios; `merge` joins the parts
    #[arg(long, env = "BOOTPROOF_SHARD", value_name = "I/N")]
    shard: Option<Shard>,
    /// After a failure, print the kubeconfigs and the BMCs' addresses, and wait for Enter
    #[arg(long, env = "BOOTPROOF_PAUSE_ON_FAILURE", value_parser = BoolishValueParser::new())]
    pause_on_failure: bool,
    /// The same, before a step whose name contains STEP; give it again for more
    #[arg(long, env = "BOOTPROOF_PAUSE_BEFORE", value_name = "STEP")]
    pause_before: Vec<String>,
    #[command(flatten)]
    pub(crate) cluster: ClusterOptions,
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub(crate) fn required_verdict() -> impl TypedValueParser<Value = Verdict> {
    one_of(&["conformant", "partial", "rehearsal"])
}

/// The path that an environment variable such as `ARTIFACT_DIR` holds.
pub(crate) fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The folder that the user typed the command in. Cargo runs a test in its package's folder instead.
pub(crate) fn working_folder(is_under_cargo: bool) -> PathBuf {
    let shell = std::env::var_os("PWD")
        .map(PathBuf::from)
        .filter(|folder| is_under_cargo && folder.is_absolute() && folder.is_dir());
    shell.or_else(|| std::env::current_dir().ok()).unwrap_or_default()
}

/// Splits `kubevirt=./a,b,cdi` at the commas that a component's name follows, since a folder's name may have others.
fn entries_of(list: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for part in list.split(',') {
        let name = part.split('=').next().unwrap_or_default().trim();
        match entries.last_mut().filter(|last| last.contains('=') && !COMPONENTS.contains(&name) && name != "all") {
            Some(last) => last.extend([",", part]),
            None => entries.push(part.to_owned()),
        }
    }
    entries.retain(|entry| !entry.trim().is_empty());
    entries
}

fn is_flag(matches: &ArgMatches, id: &str) -> bool {
    matches.value_source(id) == Some(ValueSource::CommandLine)
}

impl ClusterOptions {
    pub(crate) fn config(&self, matches: &ArgMatches, here: &Path) -> Result<Config, ConfigError> {
        let path = |path: &Option<PathBuf>| path.as_deref().map(|path| resolve(path, here));
        let mut config = path(&self.config).map(|file| Config::load(&file)).transpose()?.unwrap_or_default();
        config.reports = here.join("reports");
        config.cluster = self.cluster.or(config.cluster);
        config.out = path(&self.out).or(config.out).or_else(|| path(&path_in("ARTIFACT_DIR")));
        config.junit_suite = self.junit_suite.clone().filter(|name| !name.is_empty()).or(config.junit_suite);
        config.step_summary = path(&path_in("GITHUB_STEP_SUMMARY"));
        config.local.crds = path(&self.crds).or(config.local.crds);
        config.state = path(&self.state).or(config.state).or_else(|| path(&path_in("SHARED_DIR")));
        config.keep = match (self.keep, self.keep_on_failure) {
            (true, true) if is_flag(matches, "keep") == is_flag(matches, "keep_on_failure") => {
                return Err(ConfigError("`--keep` and `--keep-on-failure` exclude each other: give one".into()));
            }
            (true, true) if is_flag(matches, "keep_on_failure") => Keep::OnFailure,
            (true, _) => Keep::Always,
            (false, true) => Keep::OnFailure,
            (false, false) if matches.value_source("keep") == Some(ValueSource::EnvVariable) => Keep::Never,
            (false, false) => config.keep,
        };
        let names_a_cluster = ["kubeconfig", "context"].iter().any(|id| is_flag(matches, id));
        if names_a_cluster && config.cluster.is_some_and(|kind| kind != ClusterKind::Existing) {
            return Err(ConfigError(
                "`--kubeconfig` and `--context` name a cluster that exists: give `--cluster existing`".into(),
            ));
        }
        let (existing, is_given) =
            (&mut config.existing, |id| matches.value_source(id) > Some(ValueSource::DefaultValue));
        existing.kubeconfig = path(&self.kubeconfig).or(existing.kubeconfig.take());
        existing.context = self.context.clone().or(existing.context.take());
        existing.install = if is_given("install") { self.install } else { existing.install };
        existing.reconfigure = if is_given("reconfigure") { self.reconfigure } else { existing.reconfigure };
        let mut real = BTreeMap::new();
        for entry in self.real.iter().flat_map(|list| entries_of(list)) {
            let (component, source) =
                entry.split_once('=').map_or((&*entry, None), |(name, source)| (name, Some(source)));
            let refuse = |complaint| ConfigError(format!("`--real {entry}`: {complaint}"));
            let source = RealSource::try_from(source.map(str::to_owned)).map_err(refuse)?.relative_to(here);
            if real.insert(component.trim().to_owned(), source.clone()).is_some_and(|earlier| earlier != source) {
                return Err(refuse(format!("{component} has another source already: keep one, or use `matrix`")));
            }
        }
        if real.contains_key("all") {
            // `--real all` overrides the config file, even where the file names a single component.
            config.local.real.clear();
        }
        config.local.real.extend(real);
        if !self.models.is_empty() {
            config.models.clone_from(&self.models);
        }
        if !self.faults.is_empty() {
            config.local.faults.clone_from(&self.faults);
        }
        crate::lab::check_config(&config)?;
        Ok(config)
    }

    /// The options that choose the cluster and its components, as command-line text that repeats them.
    pub(crate) fn to_command_line(&self) -> String {
        let paths =
            [("config", &self.config), ("state", &self.state), ("kubeconfig", &self.kubeconfig), ("crds", &self.crds)];
        let paths =
            paths.into_iter().filter_map(|(flag, path)| Some(format!(" --{flag} {}", shell_word(path.as_ref()?))));
        let lists = [
            ("context", self.context.as_slice()),
            ("model", &self.models),
            ("real", &self.real),
            ("fault", &self.faults),
        ];
        let words = lists
            .into_iter()
            .flat_map(|(flag, words)| words.iter().map(move |word| format!(" --{flag} {}", shell_word(word))));
        let switches =
            [("install", self.install), ("reconfigure", self.reconfigure)].into_iter().filter(|(_, is_on)| *is_on);
        let cluster = self.cluster.map(|cluster| format!(" --cluster {cluster}"));
        cluster.into_iter().chain(paths).chain(words).chain(switches.map(|(flag, _)| format!(" --{flag}"))).collect()
    }
}

impl ScenarioFiles {
    /// Puts these files in place of the config's, if any were given. A list takes commas, and so may a file's name.
    pub(crate) fn put_into(&self, config: &mut Config, here: &Path) {
        let split = |list: &PathBuf| match list.to_str().filter(|_| !resolve(list, here).exists()) {
            Some(list) => list.split(',').map(str::trim).filter(|path| !path.is_empty()).map(Into::into).collect(),
            None => vec![list.clone()],
        };
        let paths: Vec<_> = self.scenario_files.iter().flat_map(split).map(|path| resolve(&path, here)).collect();
        if !paths.is_empty() {
            config.scenario_files = paths;
        }
    }
}

impl RunOptions {
    /// The config, and `catalog` with the scenarios of its files.
    pub(crate) fn config_and_catalog(
        &self,
        matches: &ArgMatches,
        here: &Path,
        catalog: &[Scenario],
    ) -> Result<(Config, Vec<Scenario>), ConfigError> {
        let mut config = self.config(matches, here)?;
        let catalog = scenario_file::load(catalog, &mut config)?;
        Ok((config, catalog))
    }

    /// The options that repeat the run once `--scenario NAME` is added, as command-line text.
    pub(crate) fn to_command_line(&self, config: &Config) -> String {
        let is_recorded = self.files.scenario_files.is_empty() && self.rerun_failed.is_some();
        let files = if is_recorded { &config.scenario_files } else { &self.files.scenario_files };
        let files: String = files.iter().map(|file| format!(" --scenario-file {}", shell_word(file))).collect();
        self.cluster.to_command_line() + &files
    }

    fn config(&self, matches: &ArgMatches, here: &Path) -> Result<Config, ConfigError> {
        let mut config = self.cluster.config(matches, here)?;
        self.files.put_into(&mut config, here);
        // Scenarios and suite are one setting: `--scenario` replaces a suite from a variable or the config file.
        let has_flag = is_flag(matches, "scenarios") || is_flag(matches, "suite");
        if self.has_selection() {
            config.scenarios =
                if has_flag && !is_flag(matches, "scenarios") { Vec::new() } else { self.scenarios.clone() };
            config.suite = self.suite.filter(|_| !has_flag || is_flag(matches, "suite"));
        }
        config.require = self.require.or(config.require);
        config.jobs = self.jobs.or(config.jobs);
        config.host_sets = self.host_sets.or(config.host_sets);
        config.retries = self.retries.unwrap_or(config.retries);
        config.flakes = self.flakes.unwrap_or(config.flakes);
        config.deadline = self.deadline.or(config.deadline);
        config.shard = self.shard.or(config.shard);
        config.pause_on_failure = self.pause_on_failure;
        config.pause_before = self.pause_before.iter().map(|step| step.trim().to_owned()).collect();
        if config.pause_before.iter().any(String::is_empty) {
            return Err(ConfigError("`--pause-before` is empty: give a part of a step's name".into()));
        }
        if let Some(run) = &self.rerun_failed {
            if has_flag {
                return Err(ConfigError(
                    "`--rerun-failed` chooses the scenarios: drop `--scenario` and `--suite`".into(),
                ));
            }
            let earlier = Unfinished::of(&resolve(run, here))?;
            config.shard = config.shard.filter(|_| !earlier.was_shard);
            if config.scenario_files.is_empty() {
                config.scenario_files = earlier.scenario_files;
            }
            config.earlier_cluster = Some(earlier.cluster);
            (config.scenarios, config.suite) = (earlier.scenarios, None);
        }
        Ok(config)
    }

    /// The exit code for `--rerun-failed` on a run in which no scenario went wrong. That run's verdict decides it.
    pub(crate) fn exit_with_nothing_to_rerun(
        &self,
        matches: &ArgMatches,
        here: &Path,
    ) -> Result<Option<Exit>, ConfigError> {
        let Some(run) = &self.rerun_failed else { return Ok(None) };
        let (earlier, required) = (Unfinished::of(&resolve(run, here))?, self.config(matches, here)?.require);
        Ok(earlier.scenarios.is_empty().then(|| {
            crate::terminal::print(&format!(
                "no scenario went wrong in {}, so there is nothing to run; its verdict is {}",
                run.display(),
                earlier.verdict
            ));
            Exit::judge(
                earlier.verdict,
                required
                    .map(|required| if earlier.was_shard { required.min(Verdict::Partial) } else { required })
                    .or(earlier.required),
            )
        }))
    }

    fn has_selection(&self) -> bool {
        !self.scenarios.is_empty() || self.suite.is_some()
    }
}
