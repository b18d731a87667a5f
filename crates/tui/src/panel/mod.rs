//! What takes the composer's place for a while. The conversation stays in sight above it.

mod input;
mod list;
mod pager;
mod question;

use std::rc::Rc;

use crossterm::event::KeyEvent;
pub(crate) use input::Input;
pub(crate) use list::{Item, List};
pub(crate) use pager::Pager;
pub(crate) use question::{Choice, Question, Topic};

use crate::app::App;
use crate::look::Look;
use crate::row::Row;

/// The columns of a box's sides.
pub(crate) const SIDES: usize = 4;

/// What choosing something does.
pub(crate) type Action = Rc<dyn Fn(&mut App)>;

pub(crate) enum Panel {
    List(List),
    Pager(Pager),
    Input(Input),
}

/// What a key or a click comes to.
#[derive(Default)]
pub(crate) struct Reaction {
    pub(crate) closes: bool,
    pub(crate) action: Option<Action>,
}

/// Rows, and the cursor's column and row among them.
pub(crate) type Drawn = (Vec<Row>, Option<(usize, usize)>);

impl Panel {
    pub(crate) fn key(&mut self, key: KeyEvent) -> Reaction {
        match self {
            Self::List(list) => list.key(key),
            Self::Pager(pager) => pager.key(key),
            Self::Input(input) => input.key(key),
        }
    }

    pub(crate) fn paste(&mut self, text: &str) {
        let line = text.trim().lines().next().unwrap_or_default();
        let line = &line[..line.floor_char_boundary(8 << 10)];
        match self {
            Self::List(list) => list.paste(line),
            Self::Input(input) => input.editor.insert(line),
            Self::Pager(_) => {}
        }
    }

    pub(crate) fn scroll(&mut self, by: isize) -> Reaction {
        match self {
            Self::List(list) => return list.step(by.signum()),
            Self::Pager(pager) => pager.body.scroll(by),
            Self::Input(_) => {}
        }
        Reaction::default()
    }

    /// A click on this row of the panel.
    pub(crate) fn click(&mut self, row: usize) -> Reaction {
        match self {
            Self::List(list) => list.click(row),
            _ => Reaction::default(),
        }
    }

    /// At most `height` rows.
    pub(crate) fn draw(&mut self, height: usize, look: &Look) -> Drawn {
        match self {
            Self::List(list) => list.draw(height, look),
            Self::Pager(pager) => (pager.rows(height, look), None),
            Self::Input(input) => input.draw(height, look),
        }
    }
}

impl Reaction {
    fn close(action: Option<Action>) -> Self {
        Self { closes: true, action }
    }

    fn stay(action: Option<Action>) -> Self {
        Self { closes: false, action }
    }
}
