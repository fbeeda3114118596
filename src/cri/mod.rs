//! What cripace knows of the Container Runtime Interface.

pub mod client;
pub mod decode;
pub mod timeout;
pub mod workload;

/// Generated from `proto/cri.proto`.
pub mod api {
    tonic::include_proto!("runtime.v1");
}

/// The methods that pacing looks into. All others pass unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    RunPodSandbox,
    CreateContainer,
    StartContainer,
    StopPodSandbox,
    PullImage,
}

impl Method {
    pub fn of(path: &str) -> Option<Self> {
        match path {
            "/runtime.v1.RuntimeService/RunPodSandbox" => Some(Self::RunPodSandbox),
            "/runtime.v1.RuntimeService/CreateContainer" => Some(Self::CreateContainer),
            "/runtime.v1.RuntimeService/StartContainer" => Some(Self::StartContainer),
            "/runtime.v1.RuntimeService/StopPodSandbox" => Some(Self::StopPodSandbox),
            "/runtime.v1.ImageService/PullImage" => Some(Self::PullImage),
            _ => None,
        }
    }
}
