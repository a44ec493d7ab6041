//! The released names of the waits on a VM and on its BMC.

use bootproof_fixtures::probe::Source;

use super::bmc::Bmc;
use super::{Instance, Vm};
use crate::timeline::Mark;
use crate::util::renamed::renamed;
use crate::{Context, Outcome};

impl Vm {
    renamed! {
        stops => Vm::wait_until_stopped, (self: &Self, cx: &Context, mark: Mark) -> Outcome;
        imports => Vm::wait_until_imported, (self: &Self, cx: &Context) -> Outcome;
        boots_from => Vm::wait_for_boot,
            (self: &Self, cx: &Context, mark: Mark, source: Source, instance: Instance) -> Outcome<String>;
    }
}

impl Bmc {
    renamed! {
        offers_virtual_media => Bmc::wait_for_virtual_media, (self: &Self, cx: &Context) -> Outcome<String>;
        power_off => Bmc::power_off_and_wait, (self: &Self, cx: &Context) -> Outcome;
        boots_from => Bmc::power_on_and_wait_for_boot, (self: &Self, cx: &Context, source: Source) -> Outcome;
        reports_power => Bmc::wait_for_power_state, (self: &Self, cx: &Context, state: &str) -> Outcome;
    }
}
