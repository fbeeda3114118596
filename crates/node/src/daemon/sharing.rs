//! Gives the pacer the fleet's weights, whenever the agent has written them.

use std::{path::PathBuf, time::Duration};

use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    driver::Handle,
    store::{SharedWeights, Stored},
};

const POLL: Duration = Duration::from_secs(1);

pub async fn follow(file: PathBuf, pacer: &Handle) {
    let mut read = None;
    loop {
        // A sick disk must not hold up this thread, which also answers commands.
        let (file, pacer) = (file.clone(), pacer.clone());
        let look = spawn_blocking(move || {
            let written = file.metadata().and_then(|it| it.modified()).ok();
            if written != read {
                let weights = SharedWeights::load(&file).into_iter().flat_map(|it| it.weights);
                let weights = weights.map(Into::into).collect();
                pacer.tell(|pacer, _| pacer.share(weights));
            }
            written
        });
        read = look.await.unwrap_or(read);
        sleep(POLL).await;
    }
}
