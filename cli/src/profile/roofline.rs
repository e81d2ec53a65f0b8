//! The roofline of a card, with each kernel at the most that it can reach.

use std::ops::RangeInclusive;

use ferry_advice::{Kernel, Report};
use ferry_counters::{Counters, MODELS, Model};

use super::counters;
use super::html::kernel_title;
use crate::units::time;

/// The powers of ten on each axis: of operations for each byte, and of operations in a nanosecond.
const INTENSITIES: RangeInclusive<i32> = -2..=3;
const RATES: RangeInclusive<i32> = 1..=6;
/// The edges of the plot, within a drawing of 720 by 340.
const LEFT: f64 = 70.0;
const RIGHT: f64 = 705.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 295.0;

pub fn render(report: &Report) -> String {
    let plot = |model: &'static Model| {
        let kernels = counters::of(report).filter(|it| it.1.totals.card == model.name);
        let (points, keys): (String, String) = kernels
            .filter_map(|it| point(it, model))
            .zip(1..)
            .map(|(it, number)| it.draw(number))
            .unzip();
        (!points.is_empty()).then(|| {
            format!(
                "<h2>Roofline of an {0}</h2><p class=\"key\">Each kernel that does arithmetic is drawn at the most \
                 that the card's peaks allow it. That is a bound, and no prediction.</p><div class=\"roofline\">\
                 <svg viewBox=\"0 0 720 340\" role=\"img\" aria-label=\"Roofline of an {0}\">{1}{2}{points}</svg>\
                 <ol>{keys}</ol></div>\n",
                model.name,
                axes(),
                roofs(model)
            )
        })
    };
    MODELS.iter().filter_map(plot).collect()
}

/// Where `value` lies between `from` and `to`. What is beyond the axis lies at its end.
fn along(value: f64, powers: RangeInclusive<i32>, from: f64, to: f64) -> f64 {
    let share =
        (value.log10() - f64::from(*powers.start())) / f64::from(powers.end() - powers.start());
    (from + (to - from) * share.clamp(0.0, 1.0)).round()
}

fn x(intensity: f64) -> f64 {
    along(intensity, INTENSITIES, LEFT, RIGHT)
}

fn y(rate: f64) -> f64 {
    along(rate, RATES, BOTTOM, TOP)
}

fn axes() -> String {
    let ten = |power: i32| 10f32.powi(power);
    let columns = INTENSITIES.map(|power| {
        let (label, x) = (ten(power), x(ten(power).into()));
        format!(r#"<path class="grid" d="M{x} {TOP}V{BOTTOM}"/><text x="{x}" y="312" text-anchor="middle">{label}</text>"#)
    });
    let rows = RATES.map(|power| {
        let (label, y) = (ten(power - 3), y(ten(power).into()));
        format!(r#"<path class="grid" d="M{LEFT} {y}H{RIGHT}"/><text x="62" y="{y}" dy="4" text-anchor="end">{label}</text>"#)
    });
    String::from_iter(columns.chain(rows))
        + r#"<text x="388" y="334" text-anchor="middle">Operations for each distinct byte</text>
<text transform="translate(14 154) rotate(-90)" text-anchor="middle">TFLOP/s</text>"#
}

fn roofs(model: &Model) -> String {
    let least = 10f64.powi(*INTENSITIES.start());
    let roof = |(name, peak, shift): (&str, f64, i32)| {
        let (start, knee, top) = (y(least * model.bandwidth), x(peak / model.bandwidth), y(peak));
        format!(
            r#"<path class="roof" d="M{LEFT} {start}L{knee} {top}H{RIGHT}"/><text x="700" y="{top}" dy="{shift}" text-anchor="end">{name}</text>"#
        )
    };
    [("float", model.float_peak, -12), ("double", model.double_peak, 22)].map(roof).concat()
}

struct Point {
    name: String,
    intensity: f64,
    rate: f64,
    nanoseconds: f64,
}

fn point((kernel, counters): (&Kernel, &Counters), model: &Model) -> Option<Point> {
    let totals = &counters.totals;
    let operations = totals.counts.float_operations as f64 + totals.counts.double_operations as f64;
    let nanoseconds = totals.least_nanoseconds(model).into_iter().fold(0.0, f64::max);
    (operations > 0.0).then(|| Point {
        name: kernel_title(kernel),
        intensity: operations / totals.distinct_bytes.max(1) as f64,
        rate: operations / nanoseconds,
        nanoseconds,
    })
}

impl Point {
    /// Its mark, and its entry in the key.
    fn draw(&self, number: u32) -> (String, String) {
        let (name, x, y) = (&self.name, x(self.intensity), y(self.rate));
        let about = format!(
            "{name}: {:.2} operations a byte, at least {}",
            self.intensity,
            time(self.nanoseconds as u64)
        );
        let mark = format!(
            r#"<g class="point"><title>{about}</title><circle cx="{x}" cy="{y}" r="9"/><text x="{x}" y="{y}" dy="4" text-anchor="middle">{number}</text></g>"#
        );
        (mark, format!("<li>{about}</li>"))
    }
}
