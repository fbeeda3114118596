//! What pacing cannot mend for a pod, and what its annotations fail to do.

use std::time::Duration;

use super::{Journal, Story, container::Container, span};
use crate::{
    cri::annotations::{SKIP_QUEUE, WEIGHT},
    pacer::{Cost, Wishes},
};

impl Journal {
    /// A pod that has yet to name its containers is judged by the latest of its workload that has.
    pub fn warnings(&self, story: &Story) -> Vec<String> {
        let kin: Vec<&Story> = self.stories.values().filter(|other| other.workload == story.workload).collect();
        let model = kin.iter().filter(|it| !it.containers.is_empty()).max_by_key(|it| it.began);
        let containers = &model.filter(|_| story.containers.is_empty()).map_or(story, |model| *model).containers;
        let of_container = |it: &Container| [self.short_probe(story, it, &kin), self.throttled(it, &kin)];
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
        let solo = container
            .solo
            .or(alike(container, kin).filter_map(|it| it.solo).min_by_key(|solo| (solo.killed, solo.took)));
        let needs = |cores: &dyn Fn(Cost) -> f64| {
            let cost = self.cost(story, container)?;
            Duration::try_from_secs_f64(cost.idle + cost.work / cores(cost)).ok().filter(|needs| *needs > budget)
        };
        let finding = match solo {
            Some(solo) if solo.killed => format!("was killed after {} with the node to itself", span(solo.took)),
            Some(solo) if solo.took <= budget => return None,
            Some(_) => format!("needs about {} on an idle node", span(needs(&|cost| cost.weight)?)),
            None => {
                let limit = spec.cpu_limit.filter(|_| self.settings.boost.is_none());
                let least = needs(&|_| limit.unwrap_or(self.cores).min(self.cores))?;
                format!("needs {} or more on an idle node", span(least))
            }
        };
        Some(format!(
            "Pacing cannot help: container {name} {finding}, and its probe may kill it after {}. Give it a startup probe that allows more.",
            span(budget)
        ))
    }

    fn throttled(&self, container: &Container, kin: &[&Story]) -> Option<String> {
        let limit = container.spec.cpu_limit.filter(|limit| *limit < self.cores)?;
        let others = || alike(container, kin).filter_map(|it| it.throttling.time()).max();
        let own = container.throttling.time().map(|time| (time, "its start"));
        let (time, whose) = own.or_else(|| Some((others()?, "another pod's start")))?;
        let boost =
            if self.settings.boost.is_none() { ", or have cripace lend it idle cores with [boost]" } else { "" };
        Some(format!(
            "Pacing cannot help: container {} is throttled by its CPU limit of {:.0}m, at which it ran for {} of {whose}. Raise the limit{boost}.",
            container.spec.name,
            limit * 1000.0,
            span(time),
        ))
    }

    pub(super) fn unheeded(&self, story: &Story) -> Option<String> {
        let wishes = Wishes::of(&story.spec, self.facts.get(&story.spec.uid).map(AsRef::as_ref));
        if (Wishes { no_loan: false, ..wishes }) != Wishes::default()
            && !self.settings.honours_annotations(&story.spec.namespace)
        {
            return Some(
                "Its cripace annotations are ignored: its namespace is not in annotation_namespaces.".to_owned(),
            );
        }
        wishes.unreadable.then(|| {
            format!(r#"An annotation is ignored: write {SKIP_QUEUE} as "true" or "false", and {WEIGHT} in cores, such as "1.5" or "500m"."#)
        })
    }
}

/// The same container, with the same image and limit, in the pods of its workload.
fn alike<'a>(container: &'a Container, kin: &'a [&Story]) -> impl Iterator<Item = &'a Container> {
    let (own, all) = (&container.spec, kin.iter().flat_map(|story| &story.containers));
    all.filter(move |it| it.spec.name == own.name && it.spec.image == own.image && it.spec.cpu_limit == own.cpu_limit)
}
