//! What the lab tells the reports about its real components.

use std::collections::BTreeMap;

use bootproof_harness::timeline::{RealProgram, RealPrograms};
use futures::future::join_all;

use super::preset::{Preset, Role};
use super::{Located, RealComponent, with_presets};
use crate::attach::{Launch, Processes};
use crate::options::real::CrdOrigin;
use crate::runtime::Task;

/// For each real component: its programs, and the stand-ins that are left.
pub(crate) async fn describe(task: &Task) -> BTreeMap<String, RealPrograms> {
    let describe = async |(preset, component): (&Preset, &RealComponent)| {
        let (mut programs, mut stand_ins) = (Vec::new(), preset.stand_ins.to_vec());
        for wanted in preset.programs {
            match (component.program(wanted.name), wanted.role) {
                (_, Role::Tool | Role::PrintsCrds) => {}
                (None, Role::Optional(stand_in)) => stand_ins.push(stand_in),
                (None, _) => {}
                (Some(program), role) => {
                    let version = match &program.version {
                        None if role == Role::Dependency => ask_version(task, preset, program).await,
                        known => known.clone(),
                    };
                    let image = program.image.as_ref().map(|image| image.reference.as_str());
                    let version = version.as_deref().unwrap_or("unknown");
                    programs.push(RealProgram::new(wanted.name, version, &program.digest, image));
                }
            }
        }
        stand_ins.extend(matches!(component.crds, CrdOrigin::Lab).then_some("crds"));
        (preset.component.to_string(), RealPrograms::new(programs, stand_ins))
    };
    join_all(with_presets(&task.options.real).map(describe)).await.into_iter().collect()
}

/// The first word of `--version` that begins with a digit, as in `postgres (PostgreSQL) 15.18`.
async fn ask_version(task: &Task, preset: &Preset, program: &Located) -> Option<String> {
    let mut processes = Processes::new(task, preset.component).await.ok()?;
    let asked = processes.output(Launch::new(&program.name).args(["--version"]));
    let answer = tokio::time::timeout(std::time::Duration::from_secs(60), asked).await.ok()?.ok()?;
    answer.split_whitespace().find(|word| word.starts_with(|letter: char| letter.is_ascii_digit())).map(str::to_owned)
}
