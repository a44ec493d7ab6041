//! Lint's time on a repository of many hosts.

use anyhow::{Result, ensure};

use crate::measure::{Baseline, Bench, median, row};

/// One host's VM, BMC, BareMetalHost and NMStateConfig. `NAME` and `MAC` stand for its own.
const HOST: &str = "apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: NAME, namespace: hosts}
spec:
  runStrategy: Halted
  template:
    spec:
      domain:
        devices:
          interfaces: [{name: main, bridge: {}, macAddress: 'MAC'}]
          disks: [{name: disk, bootOrder: 1, disk: {}}, {name: cd, bootOrder: 2, cdrom: {bus: sata}}]
      volumes: [{name: disk, dataVolume: {name: NAME-disk}}]
---
apiVersion: bmc.kubevirt.io/v1beta1
kind: VirtualMachineBMC
metadata: {name: NAME, namespace: hosts}
spec: {virtualMachineRef: {name: NAME}, authSecretRef: {name: NAME-bmc}}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: NAME, namespace: hosts, labels: {infraenvs.agent-install.openshift.io: hosts}}
spec:
  online: true
  bootMode: legacy
  bootMACAddress: 'MAC'
  bmc:
    address: redfish-virtualmedia+http://NAME-virtbmc.hosts.svc.cluster.local:80/redfish/v1/Systems/1
    credentialsName: NAME-metal3
---
apiVersion: agent-install.openshift.io/v1beta1
kind: NMStateConfig
metadata: {name: NAME, namespace: hosts, labels: {site: one}}
spec: {interfaces: [{name: eth0, macAddress: 'MAC'}]}
";

pub fn many_hosts(bench: &Bench, rounds: u32) -> Result<()> {
    let seconds = |count: u16| -> Result<f64> {
        std::fs::create_dir(bench.path(&count.to_string()))?;
        for index in 0..count {
            let [high, low] = index.to_be_bytes();
            let host = HOST.replace("'MAC'", &format!("'02:00:00:00:{high:02x}:{low:02x}'"));
            std::fs::write(
                bench.path(&format!("{count}/{index}.yaml")),
                host.replace("NAME", &format!("host-{index}")),
            )?;
        }
        let runs = (0..rounds).map(|_| bench.run(&format!("lint {count}"), &[])).collect::<Result<Vec<_>>>()?;
        ensure!(runs[0].stderr.contains(&format!("objects: {},", 4 * count)), "lint did not read every object");
        Ok(median(runs.iter().map(|run| run.seconds)))
    };
    let (few, many) = (seconds(400)?, seconds(4000)?);
    row(
        "`lint` on 4,000 hosts",
        &format!("{many:.2} s"),
        Baseline { name: "400 hosts", measured: format!("{few:.2} s"), ratio: Some(many / few) },
        "A ratio of 12, under 5 s",
        many <= 12.0 * few && many < 5.0,
    );
    Ok(())
}
