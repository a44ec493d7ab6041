//! Checks that the run's volumes have a StorageClass, and that it has space for them.

use serde_json::Value;

use super::{Demand, Finding, gibibytes};
use crate::api::builtin::StorageClass;
use crate::api::{Kind, quantity};
use crate::client::{ApiError, Kube};
use crate::config::Config;
use crate::types::Cause;
use crate::vm::storage_class::default_class;

const DEFAULT_MARK: &str = "storageclass.kubernetes.io/is-default-class";

pub(super) async fn examine(kube: &Kube, config: &Config, demand: &Demand) -> Result<Vec<Finding>, ApiError> {
    let classes = kube.list::<StorageClass>("", "").await?;
    // Not every driver publishes its capacity, and not every user may read it.
    let published = kube.get_path("/apis/storage.k8s.io/v1/csistoragecapacities").await.unwrap_or_default();
    let name = config.storage_class.as_deref().or(default_class(&classes).map(Kind::name));
    let space = name.and_then(|name| space(name, &published, demand));
    let kept = classes.iter().find(|class| Some(class.name()) == name).and_then(|class| retention(class, demand));
    Ok([class(&classes, config, demand)].into_iter().chain(kept).chain(space).collect())
}

/// Objects to the reclaim policy Retain, since the teardown reports a volume that outlives its claim as a leak.
fn retention(class: &StorageClass, demand: &Demand) -> Option<Finding> {
    let has_volumes = demand.has_vms() || demand.control_planes() > 0;
    (has_volumes && class.reclaim_policy.as_deref() == Some("Retain")).then(|| {
        let message = format!("{} has the reclaim policy Retain, so every volume would outlast the run", class.name());
        demand.shortage("storage", message, "set `storageClass` to a class whose policy is Delete")
    })
}

fn class(classes: &[StorageClass], config: &Config, demand: &Demand) -> Finding {
    let annotate = format!("annotate one with {DEFAULT_MARK}=true");
    let either = format!("{annotate}, or set `storageClass`");
    let is_default_for_pods = classes.iter().any(|class| class.annotation(DEFAULT_MARK) == Some("true"));
    match (&config.storage_class, default_class(classes)) {
        (Some(name), _) if !classes.iter().any(|class| class.name() == name) => {
            let known: Vec<_> = classes.iter().map(Kind::name).collect();
            Finding::error(
                "storage",
                format!("there is no StorageClass {name}"),
                format!("set `storageClass` to one of: {}", known.join(", ")),
            )
        }
        (None, None) if demand.has_vms() || demand.control_planes() > 0 => demand
            .shortage("storage", "there is no default StorageClass, so no volume can be made", either)
            .because(Cause::NoStorageClass),
        (_, None) => Finding::warning(
            "storage",
            "there is no default StorageClass, which KubeVirtBMC before 0.11 uses for inserted media",
            annotate,
        ),
        (None, Some(class)) if !is_default_for_pods && demand.control_planes() > 0 => Finding::warning(
            "storage",
            format!("{} is the default only for VMs, so etcd and assisted-service get no StorageClass", class.name()),
            either,
        ),
        (Some(name), Some(_)) => Finding::ok("storage", format!("the StorageClass {name} exists")),
        (None, Some(class)) => Finding::ok("storage", format!("the default StorageClass is {}", class.name())),
    }
}

/// Compares the hosts' disks with a list of CSIStorageCapacity objects, if any of those is for `class`.
fn space(class: &str, published: &Value, demand: &Demand) -> Option<Finding> {
    let of_class = published["items"].as_array()?.iter().filter(|item| item["storageClassName"] == class);
    let sizes: Vec<_> = of_class.filter_map(|item| quantity::bytes(item["capacity"].as_str()?)).collect();
    let (largest, total) = (*sizes.iter().max().filter(|_| demand.hosts > 0)?, sizes.iter().sum::<u64>());
    let remedy = "add space, or set `storageClass` to another class";
    let sums = format!("the run claims {}, and {class} has {} free", gibibytes(demand.claimed()), gibibytes(total));
    Some(match total < demand.claimed() {
        // TopoLVM publishes nothing but zeros for its first minute.
        _ if (1..demand.host_disk).contains(&largest) => {
            let (disk, largest) = (gibibytes(demand.host_disk), gibibytes(largest));
            demand.shortage(
                "disk",
                format!("a host's disk is {disk}, and {class} has at most {largest} for it"),
                remedy,
            )
        }
        // This is only a warning, since some drivers reserve no space for a volume.
        true => Finding::warning("disk", sums, remedy),
        false => Finding::ok("disk", sums),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Need;
    use crate::types::Level;

    #[test]
    fn a_missing_default_class_stops_only_a_run_whose_volumes_would_have_none() {
        let classes = [serde_json::from_value(json!({"metadata": {"name": "fast"}, "provisioner": "p"})).unwrap()];
        let level =
            |needs, config| class(&classes, &Config::parse(config).unwrap(), &Demand::of_needs(needs, config)).level;
        assert_eq!(
            [level(&[Need::Probe], ""), level(&[Need::Probe], "storageClass: fast"), level(&[], "")],
            [Level::Error, Level::Warning, Level::Warning]
        );
    }

    #[test]
    fn a_class_that_retains_its_volumes_stops_a_run_that_has_any() {
        let level = |policy, needs| {
            let class = json!({"metadata": {"name": "fast"}, "provisioner": "p", "reclaimPolicy": policy});
            retention(&serde_json::from_value(class).unwrap(), &Demand::of_needs(needs, "")).map(|found| found.level)
        };
        assert_eq!(level("Retain", &[Need::Probe]), Some(Level::Error));
        assert_eq!([level("Delete", &[Need::Probe]), level("Retain", &[])], [None, None]);
    }

    #[test]
    fn the_hosts_disks_are_compared_with_what_the_driver_publishes() {
        let level = |class, sizes: &[&str]| {
            let items: Vec<_> =
                sizes.iter().map(|size| json!({"storageClassName": "lvms", "capacity": size})).collect();
            space(class, &json!({"items": items}), &Demand::of_needs(&[Need::Hosts], "")).map(|finding| finding.level)
        };
        assert_eq!(level("lvms", &["100Gi"; 5]), Some(Level::Error));
        assert_eq!(level("lvms", &["0"]), Some(Level::Warning));
        assert_eq!(level("lvms", &["300Gi"]), Some(Level::Warning));
        assert_eq!(level("lvms", &["300Gi", "68Gi"]), Some(Level::Ok));
        assert_eq!(level("other", &["1Gi"]), None);
    }
}
