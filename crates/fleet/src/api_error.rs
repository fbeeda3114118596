//! Errors from the API server and from its credentials.

use kube::client::AuthError;

/// An error in words that are safe to log. That of a credential plugin holds all that it printed, which may be a token.
pub fn describe(error: &anyhow::Error) -> String {
    match error.chain().find_map(|cause| cause.downcast_ref()) {
        Some(AuthError::AuthExecRun { cmd, out }) => format!("the credential plugin {cmd} failed: {}", out.status),
        Some(_) => "the kubeconfig's credentials cannot be used".to_owned(),
        // kube's errors quote their causes, which need not be said twice.
        None => error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
            if text.contains(&cause) { text } else { format!("{text}: {cause}") }
        }),
    }
}
