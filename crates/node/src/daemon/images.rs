//! Tells the pacer which of its queued pods' images the runtime lacks.

use std::path::PathBuf;

use cripace_core::pacer::{Event, Name};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{cri::client, driver::Handle};

/// It asks about one image at a time, so that a storm's questions are no load on the runtime.
pub async fn find(mut images: UnboundedReceiver<Name>, runtime: PathBuf, pacer: Handle) {
    let Ok(mut client) = client::image_client(&runtime) else { return };
    while let Some(image) = images.recv().await {
        if client::lacks_image(&mut client, &image).await {
            pacer.send(Event::ImageMissing(image));
        }
    }
}
