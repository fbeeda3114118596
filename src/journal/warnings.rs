//! What pacing cannot mend for a pod, and what its annotations fail to do.

use std::time::Duration;

use super::{Journal, Story, container::Container, span};
use crate::{
    cri::annotations::{SKIP_QUEUE, WEIGHT},
    pacer::{Cost, Wishes},
};

/// A start that uses this share of its CPU limit, for `THROTTLED_FOR` seconds or more, is held back by it.
const THROTTLED: f64 = 0.8;
const THROTTLED_FOR: f64 = 2.0;

impl Journal {
    /// A pod that has yet to name its containers is judged by the latest of its workload that has.
    pub fn warnings(&self, story: &Story) -> Vec<String> {
        let kin: Vec<&Story> = self.stories.values().filter(|other| other.workload == story.workload).collect();
        let model = kin.iter().filter(|it| !it.containers.is_empty()).max_by_key(|it| it.began);
        let containers = &model.filter(|_| story.containers.is_empty()).map_or(story, |model| *model).containers;
        let of_container = |it: &Container| [self.short_probe(story, it, &kin), self.throttled(story, it)];
        containers.iter().flat_map(of_container).flatten().chain(self.unheeded(story)).collect()
    }

    fn cost(&self, story: &Story, container: &Container) -> Option<Cost> {
        let spec = &container.spec;
        let profile = self.profiles.iter().find(|it| it.workload == story.workload && it.container == spec.name)?;
        (profile.image.is_empty() || profile.image == spec.image).then_some(profile.cost)
    }

    /// A weight that was learned in a crowd is too low, and would make the solo start look too long. So this takes a
    /// start that had the node to itself, or work that no number of cores could do in time.
    fn short_probe(&self, story: &Story, container: &Container, kin: &[&Story]) -> Option<String> {
        let (spec, name) = (&container.spec, &container.spec.name);
        let budget = self.facts.get(&story.spec.uid)?.container(name)?.budget?;
        let alike =
            kin.iter().flat_map(|it| &it.containers).filter(|it| it.spec.name == *name && it.spec.image == spec.image);
        let solo = container.solo.or(alike.filter_map(|it| it.solo).min_by_key(|solo| (solo.killed, solo.took)));
        let needs = |cores: &dyn Fn(Cost) -> f64| {
            let cost = self.cost(story, container)?;
            Duration::try_from_secs_f64(cost.idle + cost.work / cores(cost)).ok().filter(|needs| *needs > budget)
        };
        let finding = match solo {
            Some(solo) if solo.killed => format!("was killed after {} with the node to itself", span(solo.took)),
            Some(solo) if solo.took <= budget => return None,
            Some(_) => format!("needs about {} on an idle node", span(needs(&|cost| cost.weight)?)),
            None => {
                let least = needs(&|_| spec.cpu_limit.unwrap_or(self.cores).min(self.cores))?;
                format!("needs {} or more on an idle node", span(least))
            }
        };
        Some(format!(
            "Pacing cannot help: container {name} {finding}, and its probe may kill it after {}. Give it a startup probe that allows more.",
            span(budget)
        ))
    }

    fn throttled(&self, story: &Story, container: &Container) -> Option<String> {
        let (limit, cost) = (container.spec.cpu_limit?, self.cost(story, container)?);
        let seconds = cost.work / limit;
        (limit < self.cores && cost.weight >= THROTTLED * limit && seconds >= THROTTLED_FOR).then(|| {
            format!(
                "Pacing cannot help: container {} is throttled by its CPU limit of {:.0}m, at which its {:.1} core-seconds of start-up work take {seconds:.0}s. Raise the limit.",
                container.spec.name,
                limit * 1000.0,
                cost.work,
            )
        })
    }

    pub(super) fn unheeded(&self, story: &Story) -> Option<String> {
        let wishes = Wishes::of(&story.spec, self.facts.get(&story.spec.uid).map(AsRef::as_ref));
        if wishes != Wishes::default() && !self.settings.honours_annotations(&story.spec.namespace) {
            return Some(
                "Its cripace annotations are ignored: its namespace is not in annotation_namespaces.".to_owned(),
            );
        }
        wishes.unreadable.then(|| {
            format!(r#"An annotation is ignored: write {SKIP_QUEUE} as "true" or "false", and {WEIGHT} in cores, such as "1.5" or "500m"."#)
        })
    }
}
