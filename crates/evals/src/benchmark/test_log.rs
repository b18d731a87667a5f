//! Reads which tests passed from what a test runner printed.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::LazyLock;

use regex::Regex;

pub(super) const START: &str = ">>>>> Start Test Output";
pub(super) const END: &str = ">>>>> End Test Output";
pub(super) const STATUS: &str = ">>>>> Test Exit Code: ";

/// The values of an instance's `log_parser`, less `parse_log_`, whose runners are understood here.
#[rustfmt::skip]
const PARSERS: [&str; 22] = [
    "astroid", "astropy", "cargo", "django", "flask", "gotest", "marshmallow", "matplotlib", "pvlib", "pydicom",
    "pylint", "pytest", "pytest_options", "pytest_v2", "pyvista", "requests", "scikit", "seaborn", "sphinx",
    "sqlfluff", "sympy", "xarray",
];

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*m"));
/// The ways in which one line reports one test.
static LINES: LazyLock<[Regex; 7]> = LazyLock::new(|| {
    [
        // pytest's summary, and its verbose mode.
        r"^(?<word>PASSED) +(?<name>\S.*)$",
        r"^(?<word>FAILED|ERROR|SKIPPED|XFAIL) +(?<name>\S.*?)(?: - .*)?$",
        r"^(?<name>\S+::.*?) +(?<word>PASSED|FAILED|ERROR|SKIPPED|XFAIL)(?: .*)?$",
        // cargo, then unittest and Django, whose word comes on a later line if the test printed something.
        r"^test (?<name>\S+) \.\.\. (?<word>ok|FAILED|ignored)(?:,.*)?$",
        r"^(?<name>.+?) \.\.\.(?: +(?<word>ok|OK|FAIL|ERROR|skipped)(?: ['\x22].*)?| .*)?$",
        // SymPy and Go.
        r"^(?<name>test_\S+) (?:.* )?(?<word>ok|F|E)(?: +\[(?:OK|FAIL)\])?$",
        r"^--- (?<word>PASS|FAIL|SKIP): (?<name>.+) \(.+\)$",
    ]
    .map(pattern)
});

/// Of two results for one name, the later variant counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Passed,
    Skipped,
    Failed,
}

/// The outcome of each test, by every name that a data set may know it by.
pub(super) struct TestLog(BTreeMap<String, Outcome>);

impl TestLog {
    pub(super) fn understands(parser: &str) -> bool {
        PARSERS.contains(&parser.trim_start_matches("parse_log_"))
    }

    /// Fails, with the reason, if the log cannot be taken for a whole run of the tests.
    pub(super) fn parse(log: &str) -> Result<Self, &'static str> {
        let (_, tests) = log.split_once(START).ok_or("the tests did not start")?;
        let (tests, _) = tests.rsplit_once(END).ok_or("the tests did not finish")?;
        let tests = COLOUR.replace_all(tests, "");
        let (mut outcomes, mut unfinished) = (Self(BTreeMap::new()), None);
        for line in tests.lines().map(str::trim) {
            let found = LINES.iter().find_map(|shape| shape.captures(line));
            let part = |name| found.as_ref().and_then(|found| found.name(name)).map(|part| part.as_str());
            match (part("name"), part("word")) {
                (Some(name), Some(word)) => {
                    unfinished = None;
                    outcomes.add(name, word);
                }
                (Some(name), None) => unfinished = Some(name),
                _ if matches!(line, "ok" | "FAIL" | "ERROR") => {
                    unfinished.take().into_iter().for_each(|name| outcomes.add(name, line));
                }
                _ => {}
            }
        }
        let status = tests.rsplit_once(STATUS).and_then(|(_, rest)| rest.lines().next());
        if status.is_some_and(|status| status != "0") && !outcomes.0.values().any(|&it| it == Outcome::Failed)
        {
            return Err("the test command failed, and reported no failed test");
        }
        Ok(outcomes)
    }

    /// A test that was not reported has failed.
    pub(super) fn outcome(&self, name: &str) -> Outcome {
        // The data sets cut some names at a space inside their parameters.
        let is_cut = name.matches('[').count() > name.matches(']').count();
        let from_here = self.0.range::<str, _>((Bound::Included(name), Bound::Unbounded));
        let meant = from_here.take_while(|(other, _)| *other == name || is_cut && other.starts_with(name));
        meant.map(|(_, &outcome)| outcome).max().unwrap_or(Outcome::Failed)
    }

    fn add(&mut self, name: &str, word: &str) {
        let outcome = match word {
            "PASSED" | "XFAIL" | "PASS" | "ok" | "OK" => Outcome::Passed,
            "SKIPPED" | "SKIP" | "skipped" | "ignored" => Outcome::Skipped,
            _ => Outcome::Failed,
        };
        let first_word = name.split(' ').next().filter(|word| word.contains("::"));
        // Some data sets shorten a parameter that is a path, and Matplotlib's has numbers for mouse buttons.
        let short_path = name
            .split_once("[/")
            .map(|(test, path)| format!("{test}[/{}", path.rsplit('/').next().unwrap_or(path)));
        let numbered = name.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3");
        for name in
            [name.to_owned(), numbered].into_iter().chain(first_word.map(String::from)).chain(short_path)
        {
            self.0.entry(name).and_modify(|known| *known = outcome.max(*known)).or_insert(outcome);
        }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are valid")
}
