//! Finds the address behind a Service's name.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use bootproof_harness::api::builtin::{Pod, Service, pod_is_ready};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use url::Url;

use crate::runtime::Lab;

impl Lab {
    /// `url` as this process can reach it. Only a Service's name is changed.
    pub(crate) async fn reachable(&self, url: &str) -> Result<Url> {
        let mut url = Url::parse(url).with_context(|| format!("{url:?} is not a URL"))?;
        let host = url.host_str().unwrap_or_default();
        if let Some(address) = self.resolve_service(host, url.port_or_known_default().unwrap_or(80)).await? {
            url.set_ip_host(address.ip())
                .and(url.set_port(Some(address.port())))
                .ok()
                .context("the URL has no host")?;
        }
        Ok(url)
    }

    /// The address of a registered host or of a Ready pod behind a Service, or `None` if `host` names neither.
    pub(crate) async fn resolve_service(&self, host: &str, port: u16) -> Result<Option<SocketAddr>> {
        if let Some(address) = self.network.registered(host, port) {
            return Ok(Some(address));
        }
        let Some(name) = host.trim_end_matches('.').trim_end_matches(".cluster.local").strip_suffix(".svc") else {
            return Ok(None);
        };
        let (name, namespace) = name.split_once('.').unwrap_or((name, "default"));
        let spec = self.kube.get::<Service>(namespace, name).await?.and_then(|service| service.spec);
        let spec = spec.with_context(|| format!("dial tcp: lookup {host}: no such host"))?;

        let selector = spec.selector.unwrap_or_default();
        let target = spec
            .ports
            .into_iter()
            .flatten()
            .find(|candidate| candidate.port == i32::from(port))
            .and_then(|port| port.target_port);
        let address = |pod: &Pod| {
            let mut ports = pod
                .spec
                .iter()
                .flat_map(|spec| &spec.containers)
                .flat_map(|container| container.ports.iter().flatten());
            match target.as_ref()? {
                IntOrString::Int(number) => self.network.address_of(pod, *number),
                IntOrString::String(name) => {
                    self.network.address_of(pod, ports.find(|port| port.name.as_ref() == Some(name))?.container_port)
                }
            }
        };
        let is_selected = |pod: &kube::api::DynamicObject| {
            selector.iter().all(|(key, value)| kube::ResourceExt::labels(pod).get(key) == Some(value))
        };
        let pods = self.kube.select::<Pod>(namespace, is_selected).await?;
        let found = pods.iter().filter(|pod| pod_is_ready(pod)).find_map(address);
        found.map(Some).with_context(|| format!("dial tcp {host}:{port}: connect: connection refused"))
    }
}
