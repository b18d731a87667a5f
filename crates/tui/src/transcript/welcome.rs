//! The banner above a conversation: three strands in a braid, which weave themselves on the first launch.

use std::f32::consts::TAU;
use std::time::{Duration, Instant};

use crate::look::Look;
use crate::row::Row;

const INTRO: Duration = Duration::from_millis(1200);
const ART_COLUMNS: usize = 15;
const ART_ROWS: usize = 3;
/// The bit of each dot in a braille character, by row and column.
const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];

pub(crate) struct Welcome {
    pub(crate) name: String,
    /// When the intro began, while it plays.
    pub(crate) intro: Option<Instant>,
}

impl Welcome {
    pub(crate) fn is_playing(&self) -> bool {
        self.intro.is_some_and(|began| began.elapsed() < INTRO)
    }

    pub(super) fn rows(&self, look: &Look) -> Vec<Row> {
        let theme = &look.theme;
        let title =
            Row::new(&self.name, theme.strong).with(concat!(" v", env!("CARGO_PKG_VERSION")), theme.muted);
        let workspace = Row::new(look.path(&look.host.workspace), theme.muted);
        if look.width < 64 || look.height < 16 {
            return vec![
                Row::new(" ≋ ", theme.accent)
                    .join(&title)
                    .with(" · ", theme.muted)
                    .join(&workspace)
                    .clipped(look.width),
            ];
        }
        let keys = [("/", " commands  "), ("@", " files  "), ("!", " shell  "), ("?", " keys")];
        let hints = keys
            .iter()
            .fold(Row::default(), |row, (key, what)| row.with(key, theme.accent).with(what, theme.muted));
        let woven = self.intro.map_or(1.0, |began| began.elapsed().div_duration_f32(INTRO).min(1.0));
        let beside = |(row, text): (usize, Row)| {
            let art = Row::blank(1).join(&braid(row, woven, look)).with("   ", theme.text);
            text.behind(&art).clipped(look.width)
        };
        [title, workspace, hints].into_iter().enumerate().map(beside).collect()
    }
}

/// One row of the braid, of which the share `woven` is there.
fn braid(row: usize, woven: f32, look: &Look) -> Row {
    let (length, middle) = (ART_COLUMNS * 2, (ART_ROWS * 4 - 1) as f32 / 2.0);
    let styles = [look.theme.accent, look.theme.hover, look.theme.art];
    (0..ART_COLUMNS).fold(Row::default(), |art, column| {
        let angle = |strand: usize, x: usize| {
            TAU * (x as f32 / length as f32 + strand as f32 / 3.0 + (1.0 - woven).powi(2))
        };
        let dots = |strand: usize| -> u32 {
            let drawn = (column * 2..column * 2 + 2).filter(|&x| (x as f32) < woven * length as f32);
            let points = drawn.map(|x| (x, (middle + middle * angle(strand, x).sin()).round() as usize));
            points.filter(|(_, y)| y / 4 == row).map(|(x, y)| DOTS[y % 4][x % 2]).sum()
        };
        // A character has one colour, so where strands cross, the one in front hides the other.
        let depth = |strand: &usize| (2.0 * angle(*strand, column * 2)).sin();
        let front = (0..3).filter(|&strand| dots(strand) > 0).max_by(|a, b| depth(a).total_cmp(&depth(b)));
        match front.and_then(|strand| Some((char::from_u32(0x2800 + dots(strand))?, styles[strand]))) {
            Some((character, style)) => art.with(character.to_string(), style),
            None => art.with(" ", look.theme.text),
        }
    })
}
