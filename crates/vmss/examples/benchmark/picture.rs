//! The README's picture of the curve of harm.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::curve::{MINUTES, Point, WAYS};

/// Ours are blue and green, and azurerm's orange, from Okabe and Ito's colours that the colour-blind can tell apart.
const COLOURS: [RGBColor; 5] =
    [RGBColor(0, 114, 178), RGBColor(86, 180, 233), RGBColor(0, 158, 115), RGBColor(213, 94, 0), RGBColor(230, 159, 0)];
const FONT: &str = "sans-serif";
const BAR: f64 = 0.17;

/// A bar for each way and time, as high as the worse of the two kinds of set.
pub fn draw(points: &[Point], path: &Path) -> Result<()> {
    let sheet = SVGBackend::new(path, (1040, 440)).into_drawing_area();
    sheet.fill(&WHITE)?;
    let sheet = sheet.titled("The most instances down at once, of 100, when a new image dies", (FONT, 24))?;
    let (legend, sheet) = sheet.split_vertically(40);
    let mut chart = ChartBuilder::on(&sheet)
        .margin(10)
        .x_label_area_size(50)
        .y_label_area_size(40)
        .build_cartesian_2d(-0.5..MINUTES.len() as f64 - 0.5, 0.0..108.0)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .x_labels(MINUTES.len())
        .y_labels(6)
        .x_label_formatter(&|place| MINUTES.get(place.round() as usize).map(u64::to_string).unwrap_or_default())
        .y_label_formatter(&|down| format!("{down:.0}"))
        .x_desc("Minutes after its boot at which each instance dies")
        .label_style((FONT, 18))
        .draw()?;
    let above = TextStyle::from((FONT, 14)).pos(Pos::new(HPos::Center, VPos::Bottom));
    let mut left = 50;
    for (way, (name, colour)) in WAYS.into_iter().zip(COLOURS).enumerate() {
        legend.draw(&Rectangle::new([(left, 16), (left + 14, 30)], colour.filled()))?;
        legend.draw(&Text::new(name, (left + 20, 17), (FONT, 18)))?;
        left += 55 + 7 * name.len() as i32;
        for (place, minutes) in MINUTES.into_iter().enumerate() {
            let of_time = points.iter().filter(|point| point.minutes == minutes);
            let down = of_time.map(|point| point.harms[way].most_down).max().unwrap_or(0) as f64;
            let middle = place as f64 + (way as f64 - 2.0) * BAR;
            let corners = [(middle - BAR / 2.0, 0.0), (middle + BAR / 2.0, down)];
            chart.plotting_area().draw(&Rectangle::new(corners, colour.filled()))?;
            chart.plotting_area().draw(&Text::new(format!("{down}"), (middle, down + 1.0), &above))?;
        }
    }
    Ok(sheet.present()?)
}
