//! The time axis that every part of the chart shares. Lengths are in pixels.

use std::ops::Range;

use maud::{Markup, html};

use super::words::{clock, duration, number};

pub(super) const WIDTH: f32 = 1080.0;
/// Names and titles go to the left of this.
pub(super) const LEFT: f32 = 250.0;
pub(super) const RIGHT: f32 = WIDTH - 34.0;

const MAX_TICKS: f32 = 10.0;
const STEPS: [u16; 14] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];

#[derive(Clone, Copy)]
pub(super) struct Axis {
    seconds: f32,
}

impl Axis {
    pub fn new(seconds: f32) -> Self {
        Self { seconds: seconds.max(1.0) }
    }

    pub fn x(self, at: f32) -> f32 {
        number(LEFT + (RIGHT - LEFT) * (at / self.seconds).clamp(0.0, 1.0))
    }

    /// A block that covers `span`. It is wide enough to see, however short that is.
    pub fn block(self, span: &Range<f32>, class: &str, y: f32, height: f32) -> Markup {
        let (from, to) = (self.x(span.start), self.x(span.end));
        html! { rect class=(class) x=(from) y=(y) width=(number(to - from).max(1.0)) height=(height) {} }
    }

    /// Lines from `top` to `bottom`, with the time since the beginning above them and, if that is in `began`, the time of
    /// day below.
    pub fn grid(self, began: Option<i64>, top: f32, bottom: f32) -> Markup {
        let least = self.seconds / MAX_TICKS;
        let step = STEPS.into_iter().map(f32::from).find(|step| *step >= least);
        let step = step.unwrap_or((least / 3600.0).ceil() * 3600.0);
        let ticks = (0..=MAX_TICKS as u8).map(|tick| f32::from(tick) * step).filter(|at| *at <= self.seconds);
        html! {
            @for at in ticks {
                line.grid x1=(self.x(at)) x2=(self.x(at)) y1=(top - 4.0) y2=(bottom + 4.0) {}
                text.tick.middle x=(self.x(at)) y=(top - 13.0) { (duration(at)) }
                @if let Some(began) = began {
                    text.tick.middle x=(self.x(at)) y=(bottom + 15.0) { (clock(began.saturating_add(at as i64), "%H:%M:%S")) }
                }
            }
            @if began.is_some() { text.tick.end x=(LEFT - 36.0) y=(bottom + 15.0) { "UTC" } }
        }
    }
}
