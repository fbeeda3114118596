//! Timelines as an SVG picture.

use anyhow::Result;
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{
    Timeline,
    phase::{Phase, axis},
};

/// In pixels. The width is that of a README's column.
const WIDTH: u32 = 880;
const MARGIN: u32 = 20;
const LEGEND: u32 = 36;
const HEADING: u32 = 34;
const AXIS: u32 = 46;
/// A panel's bars are thinned to fit into this height, and lose their names once those would overlap.
const BARS: u32 = 300;
const MAX_ROW: u32 = 16;
const NAMED_ROW: u32 = 10;
/// Room for one character of a name, and for all of them.
const LETTER: u32 = 6;
const MAX_NAME: u32 = 300;

const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(36, 41, 47);
const RESTART: RGBColor = RGBColor(130, 0, 20);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// They differ in lightness too, for those who cannot tell the hues apart.
fn colour(phase: Phase) -> RGBColor {
    match phase {
        Phase::Waiting => RGBColor(218, 222, 228),
        Phase::Starting => RGBColor(245, 176, 65),
        Phase::Ready => RGBColor(26, 140, 110),
    }
}

/// A panel a timeline, on one time axis.
pub fn svg(timelines: &[Timeline]) -> Result<String> {
    let most = timelines.iter().map(|timeline| timeline.pods.len()).max().unwrap_or(0).max(1);
    let row = (BARS / u32::try_from(most)?).clamp(1, MAX_ROW);
    let letters = timelines.iter().flat_map(|timeline| &timeline.pods).map(|pod| pod.name.chars().count()).max();
    let names = if row < NAMED_ROW { 0 } else { (LETTER * u32::try_from(letters.unwrap_or(0))?).min(MAX_NAME) };
    let layout = Layout { row, left: MARGIN + names, seconds: axis(timelines) };
    let height = LEGEND + timelines.iter().map(|timeline| layout.height(timeline)).sum::<u32>();

    let mut picture = String::new();
    {
        let root = SVGBackend::with_string(&mut picture, (WIDTH, height)).into_drawing_area();
        root.fill(&WHITE)?;
        let (top, mut rest) = root.split_vertically(LEGEND);
        legend(&top, layout.left)?;
        for timeline in timelines {
            let (panel, below) = rest.split_vertically(layout.height(timeline));
            layout.panel(&panel, timeline)?;
            rest = below;
        }
        root.present()?;
    }
    Ok(picture)
}

fn lettering(size: u32, side: HPos) -> TextStyle<'static> {
    (FONT, size).into_font().color(&INK).pos(Pos::new(side, VPos::Center))
}

fn legend(area: &Area<'_>, left: u32) -> Result<()> {
    let (mut x, y) = (i32::try_from(left)?, i32::try_from(LEGEND)? / 2 + 4);
    for phase in Phase::ALL {
        area.draw(&Rectangle::new([(x, y - 6), (x + 20, y + 6)], colour(phase).filled()))?;
        area.draw_text(phase.word(), &lettering(16, HPos::Left), (x + 26, y))?;
        x += 100;
    }
    area.draw(&Rectangle::new([(x + 17, y - 6), (x + 20, y + 6)], RESTART.filled()))?;
    Ok(area.draw_text("restart", &lettering(16, HPos::Left), (x + 26, y))?)
}

/// What the panels share.
struct Layout {
    /// The height of a pod's row, and where its bar begins.
    row: u32,
    left: u32,
    seconds: f64,
}

impl Layout {
    fn height(&self, timeline: &Timeline) -> u32 {
        HEADING + self.row * timeline.pods.len().max(1) as u32 + AXIS
    }

    fn panel(&self, area: &Area<'_>, timeline: &Timeline) -> Result<()> {
        let (left, top, row) = (i32::try_from(self.left)?, i32::try_from(HEADING)?, i32::try_from(self.row)?);
        area.draw_text(&timeline.heading(), &lettering(20, HPos::Left), (left, top / 2))?;
        let mut chart = ChartBuilder::on(area)
            .margin_left(self.left)
            .margin_right(MARGIN)
            .margin_top(HEADING)
            .x_label_area_size(AXIS)
            .build_cartesian_2d(0.0..self.seconds, 0.0..1.0)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .label_style((FONT, 15).into_font().color(&INK))
            .x_label_formatter(&|seconds| format!("{} s", *seconds as f32))
            .draw()?;

        // Rows are placed in whole pixels, or thin ones would come out uneven.
        let x = |time: std::time::Duration| chart.backend_coord(&(time.as_secs_f64().min(self.seconds), 0.0)).0;
        let (gap, mark) = (row / 6, if self.row < NAMED_ROW { 2 } else { 3 });
        for (y, pod) in (top..).step_by(usize::try_from(row)?).zip(&timeline.pods) {
            let block = |from, to, fill: RGBColor| Rectangle::new([(from, y), (to, y + row - gap)], fill.filled());
            for (phase, span) in pod.phases(timeline.end) {
                area.draw(&block(x(span.start), x(span.end).max(x(span.start) + 1), colour(phase)))?;
            }
            for restart in pod.restarts() {
                area.draw(&block(x(*restart), x(*restart) + mark, RESTART))?;
            }
            if self.row >= NAMED_ROW {
                area.draw_text(&pod.name, &lettering(12, HPos::Right), (left - 6, y + (row - gap) / 2))?;
            }
        }
        Ok(())
    }
}
