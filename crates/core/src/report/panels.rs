//! What the node did during a storm: CPU, pressure, slots and the rate.

use maud::{Markup, html};

use super::{
    axis::{Axis, LEFT, RIGHT},
    words::{SIGNALS, number},
};
use crate::storm::{Point, Storm};

pub(super) const HEIGHT: f32 = 64.0;

pub(super) struct Panel {
    title: &'static str,
    unit: &'static str,
    /// A level to read the curves against.
    mark: Option<f32>,
    curves: Vec<Curve>,
}

struct Curve {
    class: &'static str,
    name: &'static str,
    filled: bool,
    values: Vec<f32>,
}

pub(super) fn panels(storm: &Storm) -> [Panel; 4] {
    let curve = |class, name, filled, value: &dyn Fn(&Point) -> f32| Curve {
        class,
        name,
        filled,
        values: storm.series.iter().map(value).collect(),
    };
    let signal = |(index, (class, name))| curve(class, name, false, &move |point: &Point| point.pressure[index]);
    let strict = storm.series.iter().filter(|point| point.strict).count();
    let slots = match strict {
        0 => "weight, in cores",
        all if all == storm.series.len() => "pods starting",
        _ => "cores, or pods under a fixed limit",
    };
    [
        Panel {
            title: "CPU",
            unit: "cores busy",
            mark: Some(storm.cores),
            curves: vec![
                curve("starting", "starts", true, &|point| point.busy),
                curve("other", "other work", true, &|point| point.other.min(point.busy)),
            ],
        },
        Panel {
            title: "Pressure",
            unit: "1 is the threshold",
            mark: Some(1.0),
            curves: SIGNALS.into_iter().enumerate().map(signal).collect(),
        },
        Panel {
            title: "Slots",
            unit: slots,
            mark: None,
            curves: vec![
                curve("used", "in use", true, &|point| point.admitted),
                curve("limit", "limit", false, &|point| point.allowed),
            ],
        },
        Panel {
            title: "Rate limit",
            unit: "starts a second",
            mark: None,
            curves: vec![curve("limit", "", false, &|point| point.rate)],
        },
    ]
}

impl Panel {
    pub fn draw(&self, storm: &Storm, axis: Axis) -> Markup {
        let values = self.curves.iter().flat_map(|curve| curve.values.iter().copied());
        let top = values.chain(self.mark).fold(0.1, f32::max);
        let y = |value: f32| number(HEIGHT * (1.0 - (value / top).clamp(0.0, 1.0)));
        // If a mark is close to the top, its label replaces the top's, since both would not fit.
        let labels =
            [0.0].into_iter().chain(self.mark).chain(Some(top).filter(|_| self.mark.is_none_or(|it| y(it) > 12.0)));
        let named = self.curves.iter().filter(|curve| !curve.name.is_empty());
        html! {
            text.heading x="0" y="6" { (self.title) }
            text.tick x="0" y="23" { (self.unit) }
            @for (index, curve) in named.enumerate() {
                (key(curve, (index % 2) as f32 * 84.0, 41.0 + (index / 2) as f32 * 16.0))
            }
            @for label in labels { text.tick.end x=(LEFT - 8.0) y=(y(label)) { (number(label)) } }
            line.base x1=(LEFT) x2=(RIGHT) y1=(HEIGHT) y2=(HEIGHT) {}
            @for curve in &self.curves {
                // Each point holds since the one before it.
                @let steps = storm.series.iter().zip(&curve.values);
                @let steps = steps.map(|(point, value)| format!("V{}H{}", y(*value), axis.x(point.at)));
                @let steps: String = steps.collect();
                @if curve.filled {
                    path class=(curve.class) d={ "M" (LEFT) " " (HEIGHT) (steps) "V" (HEIGHT) "Z" } {}
                } @else if let Some(first) = curve.values.first() {
                    path class={ "curve " (curve.class) } d={ "M" (LEFT) " " (y(*first)) (steps) } {}
                }
            }
            @if let Some(mark) = self.mark { line.mark x1=(LEFT) x2=(RIGHT) y1=(y(mark)) y2=(y(mark)) {} }
        }
    }
}

/// A swatch and its name.
fn key(curve: &Curve, x: f32, y: f32) -> Markup {
    let Curve { class, name, filled, .. } = *curve;
    html! {
        g.key {
            @if filled {
                rect class=(class) x=(x) y=(y - 5.0) width="14" height="10" {}
            } @else {
                path class={ "curve " (class) } d={ "M" (x) " " (y) "h14" } {}
            }
            text x=(x + 19.0) y=(y) { (name) }
        }
    }
}
