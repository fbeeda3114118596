//! Storms as figures, side by side.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets::NOTHING};

use crate::storm::{Storm, Summary};

/// One row for each storm. A time is `-` if too few pods became Ready for it to exist.
pub fn table(storms: &[Storm]) -> String {
    let seconds = |time: Option<Duration>| time.map_or("-".to_owned(), |time| format!("{:.1} s", time.as_secs_f64()));
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(["", "Pods Ready", "Restarts", "First Ready", "Median Ready", "Last Ready"]);
    for storm in storms {
        let Summary { pods, up, restarts, first, median, last, .. } = storm.summary();
        let counts = [storm.title.clone(), format!("{up} of {pods}"), restarts.to_string()];
        table.add_row(counts.into_iter().chain([first, median, last].map(seconds)));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}
