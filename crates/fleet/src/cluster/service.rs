//! A Service and its endpoints, as far as a kubelet's restart bears on them.

use k8s_openapi::api::{core::v1 as core, discovery::v1::EndpointSlice};
use kube::ResourceExt;

use super::{accepts_restart, key};

#[derive(Clone, Copy, Default)]
pub struct Service {
    /// It has a traffic policy of `Local`, so a node that has no Ready pod of it drops its traffic.
    pub is_local: bool,
    /// It sends traffic to its pods whether or not they are Ready.
    pub ignores_readiness: bool,
    /// By its annotation, a kubelet's restart may interrupt its pods.
    pub accepts_restart: bool,
}

/// Some of a Service's endpoints.
pub struct Slice {
    /// As `namespace/name`.
    pub service: Box<str>,
    pub endpoints: Vec<Endpoint>,
}

pub struct Endpoint {
    /// As `namespace/name`.
    pub pod: Box<str>,
    pub is_ready: bool,
}

impl Service {
    pub fn of(service: core::Service) -> Option<Self> {
        let spec = service.spec.as_ref()?;
        let policies = [&spec.internal_traffic_policy, &spec.external_traffic_policy];
        Some(Self {
            is_local: policies.iter().any(|policy| policy.as_deref() == Some("Local")),
            ignores_readiness: spec.publish_not_ready_addresses == Some(true),
            accepts_restart: accepts_restart(&service),
        })
    }
}

impl Slice {
    pub fn of(slice: EndpointSlice) -> Option<Self> {
        let namespace = slice.metadata.namespace.as_deref();
        let endpoints = slice.endpoints.iter().filter_map(|endpoint| {
            let pod = endpoint.target_ref.as_ref().filter(|it| it.kind.as_deref() == Some("Pod"))?.name.as_ref()?;
            // Kubernetes says that an endpoint whose readiness is not given is to be taken as ready.
            let is_ready = endpoint.conditions.as_ref().and_then(|it| it.ready).unwrap_or(true);
            Some(Endpoint { pod: key(namespace, pod), is_ready })
        });
        let service = key(namespace, slice.labels().get("kubernetes.io/service-name")?);
        Some(Self { service, endpoints: endpoints.collect() })
    }
}
