//! Fuzz targets, which `fuzz/run` runs. No input may panic, overflow the stack, hang or exhaust memory.
//!
//! `seeds/NAME.txt` holds a target's first inputs, with a line of `%%` between them.

mod files;
mod shell;
mod streams;

/// Gives one input to a parser.
pub type Target = fn(&[u8]);

/// Every target, by name.
pub const TARGETS: [(&str, Target); 9] = [
    ("shell", shell::syntax),
    ("awk", shell::awk),
    ("sed", shell::sed),
    ("regex", shell::regex),
    ("sse", streams::sse),
    ("event-stream", streams::event_stream),
    ("journal", files::journal),
    ("set", files::set),
    ("project", files::project),
];

#[test]
fn every_target_takes_its_seeds() {
    for (name, target) in TARGETS {
        let seeds = std::fs::read_to_string(format!("seeds/{name}.txt")).expect("each target has seeds");
        seeds.split("\n%%\n").for_each(|seed| target(seed.as_bytes()));
    }
}
