//! proto/cri.proto and the proxy against the k8s-cri crate, which is generated from Kubernetes's own definition.

use std::{collections::HashMap, convert::Infallible, future::ready, task::Poll};

use cripace_node::cri::{Method, api};
use k8s_cri::v1::{self, image_service_client::ImageServiceClient, runtime_service_client::RuntimeServiceClient};
use prost::Message;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{
    Code, Request, Response, Status,
    body::Body,
    codegen::{BoxFuture, Service},
    server::{Grpc, UnaryService},
    transport::{Endpoint, Server},
};
use tonic_prost::ProstCodec;

use crate::support::{node::*, within};

/// Builds one message in both crates' types. Ours gets no defaults, so a field that proto/ gains must be added here.
macro_rules! both {
    ($name:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        $(let $field = $value;)*
        #[allow(clippy::needless_update)]
        let pair = (api::$name { $($field: $field.0),* }, v1::$name { $($field: $field.1,)* ..Default::default() });
        assert_eq!(api::$name::decode(&*pair.1.encode_to_vec()).unwrap(), pair.0);
        assert_eq!(v1::$name::decode(&*pair.0.encode_to_vec()).unwrap(), pair.1);
        pair
    }};
}

fn text(text: &str) -> (String, String) {
    (text.to_owned(), text.to_owned())
}

fn map(key: &str) -> (HashMap<String, String>, HashMap<String, String>) {
    ([text(key)].into(), [text(key)].into())
}

fn some<A, B>((ours, theirs): (A, B)) -> (Option<A>, Option<B>) {
    (Some(ours), Some(theirs))
}

fn metadata() -> (api::PodSandboxMetadata, v1::PodSandboxMetadata) {
    both!(PodSandboxMetadata { name: text("cart"), uid: text("uid"), namespace: text("shop") })
}

fn resources() -> (Option<api::LinuxContainerResources>, Option<v1::LinuxContainerResources>) {
    some(both!(LinuxContainerResources {
        cpu_period: (100, 100),
        cpu_quota: (50, 50),
        cpu_shares: (7, 7),
        cpuset_cpus: text("0-3")
    }))
}

fn sandbox() -> (api::PodSandboxConfig, v1::PodSandboxConfig) {
    let parent = some(both!(LinuxPodSandboxConfig { cgroup_parent: text("/kubepods"), resources: resources() }));
    both!(PodSandboxConfig { metadata: some(metadata()), labels: map("l"), annotations: map("a"), linux: parent })
}

fn create() -> (api::CreateContainerRequest, v1::CreateContainerRequest) {
    let container = some(both!(ContainerConfig {
        metadata: some(both!(ContainerMetadata { name: text("app") })),
        image: some(both!(ImageSpec { image: text("image") })),
        linux: some(both!(LinuxContainerConfig { resources: resources() })),
    }));
    both!(CreateContainerRequest { pod_sandbox_id: text("s"), config: container, sandbox_config: some(sandbox()) })
}

#[test]
fn every_declared_field_has_the_number_and_type_that_kubernetes_gives_it() {
    create();
    both!(VersionRequest {});
    both!(VersionResponse { runtime_name: text("containerd") });
    both!(RunPodSandboxRequest { config: some(sandbox()) });
    both!(RunPodSandboxResponse { pod_sandbox_id: text("s") });
    both!(StopPodSandboxRequest { pod_sandbox_id: text("s") });
    both!(StopPodSandboxResponse {});
    both!(StopContainerRequest { container_id: text("c") });
    both!(PodSandboxStatusRequest { pod_sandbox_id: text("s") });
    let status = both!(PodSandboxStatus { metadata: some(metadata()), labels: map("l"), annotations: map("a") });
    both!(PodSandboxStatusResponse { status: some(status) });
    both!(CreateContainerResponse { container_id: text("c") });
    both!(StartContainerRequest { container_id: text("c") });
    both!(StartContainerResponse {});
    let stopped = (api::PodSandboxState::SandboxNotready as i32, v1::PodSandboxState::SandboxNotready as i32);
    let filter = both!(PodSandboxFilter { state: some(both!(PodSandboxStateValue { state: stopped })) });
    both!(ListPodSandboxRequest { filter: some(filter) });
    let (ours, theirs) = both!(PodSandbox {
        id: text("s"),
        metadata: some(metadata()),
        state: stopped,
        labels: map("l"),
        annotations: map("a")
    });
    both!(ListPodSandboxResponse { items: (vec![ours], vec![theirs]) });
    let running = (api::ContainerState::ContainerRunning as i32, v1::ContainerState::ContainerRunning as i32);
    let wanted = some(both!(ContainerStateValue { state: running }));
    both!(ListContainersRequest { filter: some(both!(ContainerFilter { id: text("c"), state: wanted })) });
    let (ours, theirs) = both!(Container {
        id: text("c"),
        pod_sandbox_id: text("s"),
        metadata: some(both!(ContainerMetadata { name: text("app") })),
        image: some(both!(ImageSpec { image: text("image") })),
        state: running,
        created_at: (7, 7),
    });
    both!(ListContainersResponse { containers: (vec![ours], vec![theirs]) });
    both!(ImageStatusRequest { image: some(both!(ImageSpec { image: text("image") })) });
    both!(ImageStatusResponse { image: some(both!(Image { id: text("id") })) });
    both!(PullImageRequest { sandbox_config: some(sandbox()) });

    let messages = include_str!("../../proto/cri.proto").lines().filter_map(|line| line.strip_prefix("message "));
    for name in messages.filter_map(|rest| rest.split(' ').next()) {
        assert!(include_str!("typed.rs").contains(&format!("both!({name} {{")), "{name} is not checked");
    }
}

/// Answers one method in k8s-cri's types. The crate's own server trait would need all of CRI written out.
struct Unary<Q, A>(fn(Q) -> Result<A, Status>);

impl<Q, A> UnaryService<Q> for Unary<Q, A> {
    type Response = A;
    type Future = std::future::Ready<Result<Response<A>, Status>>;

    fn call(&mut self, request: Request<Q>) -> Self::Future {
        ready(self.0(request.into_inner()).map(Response::new))
    }
}

fn unary<Q: Message + Default + 'static, A: Message + 'static>(
    request: http::Request<Body>,
    answer: fn(Q) -> Result<A, Status>,
) -> BoxFuture<http::Response<Body>, Infallible> {
    Box::pin(async move { Ok(Grpc::new(ProstCodec::default()).unary(Unary(answer), request).await) })
}

#[derive(Clone)]
struct TypedRuntime;

impl Service<http::Request<Body>> for TypedRuntime {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        match Method::of(request.uri().path()) {
            Some(Method::RunPodSandbox) => unary(request, |it: v1::RunPodSandboxRequest| {
                Ok(v1::RunPodSandboxResponse { pod_sandbox_id: it.runtime_handler })
            }),
            Some(Method::CreateContainer) => unary(request, |it: v1::CreateContainerRequest| {
                Ok(v1::CreateContainerResponse { container_id: it.config.unwrap().working_dir })
            }),
            Some(_) => unary(request, |(): ()| Ok(())),
            None => unary(request, |(): ()| Err::<(), _>(Status::with_details(Code::NotFound, "gone", "why".into()))),
        }
    }
}

#[tokio::test]
async fn a_typed_client_and_server_start_a_pod_through_the_daemon() {
    let mut node = Node::new("");
    let incoming = UnixListenerStream::new(UnixListener::bind(&node.upstream).unwrap());
    tokio::spawn(Server::builder().serve_with_incoming(TypedRuntime, incoming));
    node.spawn(node.command()).await;
    let channel = Endpoint::from_shared(format!("unix://{}", node.listen)).unwrap().connect_lazy();
    let (mut runtime, mut images) = (RuntimeServiceClient::new(channel.clone()), ImageServiceClient::new(channel));
    let kubelet = async {
        // Each reply is made from a field that cripace does not declare.
        let request = v1::RunPodSandboxRequest { config: Some(sandbox().1), runtime_handler: "s".to_owned() };
        assert_eq!(runtime.run_pod_sandbox(request).await.unwrap().into_inner().pod_sandbox_id, "s");
        let mut request = create().1;
        request.config.as_mut().unwrap().working_dir = "c".to_owned();
        let container_id = runtime.create_container(request).await.unwrap().into_inner().container_id;
        assert_eq!(container_id, "c");
        runtime.start_container(v1::StartContainerRequest { container_id }).await.unwrap();
        assert_eq!(node.metric(r#"releases_total{call="StartContainer",reason="turn"}"#).await, 1.0);
        let status = node.status().await;
        assert_eq!((stages(&status), &status["weight"]), (vec!["cart starting".to_owned()], &0.5.into()));

        let error = runtime.container_stats(v1::ContainerStatsRequest::default()).await.unwrap_err();
        assert_eq!((error.code(), error.message(), error.details()), (Code::NotFound, "gone", &b"why"[..]));
        runtime.stop_pod_sandbox(v1::StopPodSandboxRequest { pod_sandbox_id: "s".to_owned() }).await.unwrap();
        assert!(stages(&node.status().await).is_empty());

        runtime.create_container(create().1).await.unwrap();
        let request = v1::PullImageRequest { sandbox_config: Some(sandbox().1), ..Default::default() };
        images.pull_image(request).await.unwrap();
        assert_eq!(stages(&node.status().await), ["cart preparing"]);
    };
    within("the pod", kubelet).await;
}
