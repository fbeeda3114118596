//! Pulls overlap the queue, and hold back only the pods that need the same image.

use std::time::Duration;

use cripace_core::pacer::*;

use crate::{auto::*, node::*};

fn queue(node: &mut Node, uid: &str, image: &str) {
    let budget = Some(Duration::from_secs(600));
    node.tell(facts(uid, &[ContainerFacts { image: image.into(), budget, ..probed("app", State::Absent) }]));
    node.sandbox(uid);
}

#[test]
fn a_slow_pull_holds_back_its_own_revision_and_no_other() {
    let mut node = auto(16.0);
    queue(&mut node, "web-0", "web:2");
    node.send(Event::PullBegan { uid: "web-0".into() });
    queue(&mut node, "web-1", "web:2");
    queue(&mut node, "web-2", "web:1");
    node.wait(1.0);
    assert_eq!(node.through(Kind::Sandbox), ["web-0", "web-2"]);
}

#[test]
fn on_a_full_node_one_sandbox_goes_early_for_a_missing_image_and_its_container_still_waits() {
    let mut node = auto(2.0);
    storm_of(&mut node, "busy", 1, 2.0, Some(600), |_| ());
    for (uid, image) in [("warm-0", "warm"), ("cold-0", "cold"), ("cold-1", "cold")] {
        queue(&mut node, uid, image);
    }
    node.wait(1.0);
    node.sought.sort();
    assert_eq!(node.sought, ["cold", "warm"].map(Name::from));
    node.send(Event::ImageMissing("cold".into()));
    node.create("cold-0", "app");
    node.wait(1.0);
    assert_eq!((node.through(Kind::Sandbox), node.started()), (vec!["cold-0"], vec!["busy-0"]));
}
