//! What cripace knows of the Container Runtime Interface.

pub mod client;
pub mod decode;
pub mod timeout;

/// Generated from `proto/cri.proto`.
pub mod api {
    tonic::include_proto!("runtime.v1");
}

/// The kubelet's and containerd's own limit on a message.
pub const MAX_MESSAGE: usize = 16 << 20;

/// The methods that pacing, a stop or a timeout must know of. All others pass unnoticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    RunPodSandbox,
    CreateContainer,
    StartContainer,
    StopContainer,
    StopPodSandbox,
    PullImage,
    ExecSync,
    CheckpointContainer,
}

impl Method {
    pub fn of(path: &str) -> Option<Self> {
        match path {
            "/runtime.v1.RuntimeService/RunPodSandbox" => Some(Self::RunPodSandbox),
            "/runtime.v1.RuntimeService/CreateContainer" => Some(Self::CreateContainer),
            "/runtime.v1.RuntimeService/StartContainer" => Some(Self::StartContainer),
            "/runtime.v1.RuntimeService/StopContainer" => Some(Self::StopContainer),
            "/runtime.v1.RuntimeService/StopPodSandbox" => Some(Self::StopPodSandbox),
            "/runtime.v1.RuntimeService/ExecSync" => Some(Self::ExecSync),
            "/runtime.v1.RuntimeService/CheckpointContainer" => Some(Self::CheckpointContainer),
            "/runtime.v1.ImageService/PullImage" => Some(Self::PullImage),
            _ => None,
        }
    }
}
