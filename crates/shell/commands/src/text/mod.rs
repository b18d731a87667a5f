//! Filters over lines and bytes.

mod cat;
mod column;
mod cut;
mod envsubst;
mod fmt;
mod fold;
mod generate;
mod head;
mod merge;
mod nl;
mod numfmt;
pub(crate) mod records;
mod reverse;
mod shuf;
pub(crate) mod sort;
mod split;
mod tail;
mod tee;
mod tr;
mod tsort;
mod uniq;
mod wc;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] = &[
    Utility::new("cat", cat::cat),
    Utility::new("column", column::column),
    Utility::new("comm", merge::comm),
    Utility::new("cut", cut::cut),
    Utility::new("envsubst", envsubst::envsubst),
    Utility::new("expand", fold::expand),
    Utility::new("fmt", fmt::fmt),
    Utility::new("fold", fold::fold),
    Utility::new("head", head::head),
    Utility::new("join", merge::join),
    Utility::new("nl", nl::nl),
    Utility::new("numfmt", numfmt::numfmt),
    Utility::new("paste", merge::paste),
    Utility::new("rev", reverse::rev),
    Utility::new("seq", generate::seq),
    Utility::new("shuf", shuf::shuf),
    Utility::new("sort", sort::sort).failing_with(2),
    Utility::new("split", split::split),
    Utility::new("tac", reverse::tac),
    Utility::new("tail", tail::tail),
    Utility::new("tee", tee::tee),
    Utility::new("tr", tr::tr),
    Utility::new("tsort", tsort::tsort),
    Utility::new("unexpand", fold::unexpand),
    Utility::new("uniq", uniq::uniq),
    Utility::new("wc", wc::wc),
    Utility::new("yes", generate::yes),
];
