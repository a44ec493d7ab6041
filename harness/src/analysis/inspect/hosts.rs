//! Joins the VM, the BareMetalHost and the Agent of each host, by their MACs.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::timeline::{Key, Subject};
use crate::trace::{key, macs, text};

pub(super) struct Hosts<'a> {
    pub(super) objects: &'a BTreeMap<Key, Value>,
    by_mac: HashMap<String, Vec<&'a Key>>,
}

impl<'a> Hosts<'a> {
    pub(super) fn of(objects: &'a BTreeMap<Key, Value>) -> Self {
        let mut by_mac = HashMap::<_, Vec<_>>::new();
        for (key, object) in objects {
            macs(object).for_each(|mac| by_mac.entry(mac).or_default().push(key));
        }
        Self { objects, by_mac }
    }

    /// The objects of a kind that share a MAC with `own`.
    fn sharing_a_mac(&self, own: &Key, kind: &'static str) -> impl Iterator<Item = &'a Key> {
        macs(&self.objects[own]).flat_map(|mac| &self.by_mac[&mac]).copied().filter(move |key| key.kind == kind)
    }

    /// The newest Agent of a host. It is looked for in a BareMetalHost's own namespace, and in any namespace for a VM.
    fn agent_key(&self, own: &Key) -> Option<&'a Key> {
        let (own, _) = self.objects.get_key_value(&as_machine(own))?;
        let agents = self.sharing_a_mac(own, "Agent");
        let agents = agents.filter(|agent| own.kind != "BareMetalHost" || agent.namespace == own.namespace);
        let newest = || agents.max_by_key(|agent| text(&self.objects[*agent], "/metadata/creationTimestamp"));
        if own.kind == "Agent" { Some(own) } else { newest() }
    }

    pub(super) fn agent_of(&self, own: &Key) -> Option<&'a Value> {
        self.agent_key(own).map(|agent| &self.objects[agent])
    }

    /// The host that an object belongs to. The rules expect all of a host's objects in one namespace, so the host is
    /// given its Agent's namespace.
    pub(super) fn host_of(&self, own: &Key) -> Option<Subject> {
        let (own, _) = self.objects.get_key_value(&as_machine(own))?;
        ["VirtualMachine", "BareMetalHost", "Agent"].contains(&own.kind.as_str()).then_some(())?;
        let named = match self.agent_key(own) {
            Some(agent) if own == agent || own.namespace != agent.namespace => {
                let others = ["BareMetalHost", "VirtualMachine"].map(|kind| self.sharing_a_mac(agent, kind));
                others.into_iter().flatten().find(|other| other.namespace == agent.namespace).unwrap_or(agent)
            }
            _ => own,
        };
        Some(Subject {
            namespace: named.namespace.clone(),
            vm: named.name.clone(),
            mac: macs(&self.objects[named]).next(),
        })
    }
}

/// The key of a VMI's VM. Any other key stays as it is.
fn as_machine(own: &Key) -> Key {
    if own.kind == "VirtualMachineInstance" { key("VirtualMachine", &own.namespace, &own.name) } else { own.clone() }
}
