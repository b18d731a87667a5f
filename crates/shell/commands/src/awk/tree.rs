//! A parsed program.

use strands_shell_kit::Lease;
use strands_shell_kit::regex::Regex;

use crate::heap::Text;
use crate::locale::Locale;

macro_rules! specials {
    ($($name:ident)*) => {
        /// The variables that have a meaning. They take the first slots.
        pub(super) const SPECIALS: &[&str] = &[$(stringify!($name)),*];

        pub(super) mod slot {
            #[expect(clippy::upper_case_acronyms, reason = "they are the variables' names")]
            enum Order { $($name),* }
            $(pub(in crate::awk) const $name: usize = Order::$name as usize;)*
        }
    };
}

specials!(NF NR FNR FS OFS ORS RS RT SUBSEP RSTART RLENGTH CONVFMT OFMT FILENAME FPAT FIELDWIDTHS IGNORECASE
    ENVIRON ARGC ARGV ARGIND PROCINFO);

pub(super) struct Program {
    pub(super) locale: Locale,
    pub(super) begin: Vec<Statement>,
    pub(super) begin_file: Vec<Statement>,
    pub(super) rules: Vec<Statement>,
    pub(super) end_file: Vec<Statement>,
    pub(super) end: Vec<Statement>,
    pub(super) reads_input: bool,
    pub(super) uses_environment: bool,
    pub(super) functions: Vec<Function>,
    pub(super) globals: Vec<String>,
    pub(super) ranges: usize,
    pub(super) lease: Lease,
}

#[derive(Default)]
pub(super) struct Function {
    pub(super) name: String,
    /// For each parameter, whether it is used as an array.
    pub(super) parameters: Vec<bool>,
    pub(super) body: Option<Vec<Statement>>,
}

pub(super) enum Statement {
    Expression(Expression),
    Print {
        formatted: bool,
        arguments: Vec<Expression>,
        target: Option<(Redirect, Expression)>,
    },
    Block(Vec<Statement>),
    /// Each condition with its branch, then the `else`.
    If(Vec<(Expression, Statement)>, Option<Box<Statement>>),
    /// `while`, `for` and, where it does not test first, `do`.
    Loop {
        tests_first: bool,
        condition: Option<Expression>,
        step: Option<Expression>,
        body: Box<Statement>,
    },
    ForIn(Place, Place, Box<Statement>),
    /// A case without a value is the default.
    Switch(Expression, Vec<(Option<Expression>, Vec<Statement>)>),
    Delete(Place),
    Break,
    Continue,
    Next,
    NextFile,
    Exit(Option<Expression>),
    Return(Option<Expression>),
}

pub(super) enum Expression {
    Number(f64),
    String(Text),
    Regex(Box<Pattern>),
    Get(Place),
    Assign(Place, Box<Expression>),
    /// `x = x y`
    Append(Place, Vec<Expression>),
    /// `x += y` and `++x`; `x++` if it gives the old value.
    Update {
        place: Place,
        operator: u8,
        by: Box<Expression>,
        gives_old: bool,
    },
    Arithmetic(u8, Box<[Expression; 2]>),
    /// The bits are the outcomes that make it true: 1 for less, 2 for equal and 4 for greater.
    Compare(u8, Box<[Expression; 2]>),
    Matches(Box<[Expression; 2]>),
    /// `||` stops at true, and `&&` at false.
    Logical(bool, Vec<Expression>),
    Not(Box<Expression>),
    Conditional(Box<[Expression; 3]>),
    Concatenate(Vec<Expression>),
    /// In parentheses. Several are only good before `in` and after `print`.
    Group(Vec<Expression>),
    In(Vec<Expression>, Place),
    Range(usize, Box<[Expression; 2]>),
    Call(usize, Vec<Expression>),
    Builtin(Builtin, Vec<Expression>),
    Getline(Option<(Redirect, Box<Expression>)>, Option<Place>),
}

/// A regex constant. It is compiled again if `IGNORECASE` is set.
pub(super) struct Pattern {
    pub(super) regex: Regex,
    pub(super) source: Text,
}

/// What can be assigned to.
pub(super) enum Place {
    Global(usize),
    Local(usize),
    Field(Box<Expression>),
    Element(Box<Place>, Vec<Expression>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Redirect {
    Write,
    Append,
    ToCommand,
    Read,
    FromCommand,
}

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Length,
    Substr,
    Index,
    Split,
    Patsplit,
    Sub,
    Gsub,
    Gensub,
    Match,
    Sprintf,
    Case(fn(char) -> char),
    Math(fn(f64) -> f64),
    Atan2,
    Bits(fn(u64, u64) -> u64),
    Rand,
    Srand,
    Strtonum,
    Sort { keys: bool },
    System,
    Close,
    Fflush,
    Systime,
    Strftime,
    Mktime,
    Typeof,
    Isarray,
}

impl Builtin {
    /// With how many arguments it takes.
    pub(super) fn named(name: &str) -> Option<(Self, std::ops::RangeInclusive<usize>)> {
        use strands_shell_kit::text::{lower, upper};
        Some(match name {
            "length" => (Self::Length, 0..=1),
            "substr" => (Self::Substr, 2..=3),
            "index" => (Self::Index, 2..=2),
            "split" => (Self::Split, 2..=4),
            "patsplit" => (Self::Patsplit, 2..=3),
            "sub" => (Self::Sub, 2..=3),
            "gsub" => (Self::Gsub, 2..=3),
            "gensub" => (Self::Gensub, 3..=4),
            "match" => (Self::Match, 2..=3),
            "sprintf" => (Self::Sprintf, 1..=usize::MAX),
            "tolower" => (Self::Case(lower), 1..=1),
            "toupper" => (Self::Case(upper), 1..=1),
            "int" => (Self::Math(f64::trunc), 1..=1),
            "sqrt" => (Self::Math(f64::sqrt), 1..=1),
            "exp" => (Self::Math(f64::exp), 1..=1),
            "log" => (Self::Math(f64::ln), 1..=1),
            "sin" => (Self::Math(f64::sin), 1..=1),
            "cos" => (Self::Math(f64::cos), 1..=1),
            "compl" => (Self::Math(|it| (!(it as u64) % (1 << 53)) as f64), 1..=1),
            "atan2" => (Self::Atan2, 2..=2),
            "and" => (Self::Bits(|a, b| a & b), 2..=usize::MAX),
            "or" => (Self::Bits(|a, b| a | b), 2..=usize::MAX),
            "xor" => (Self::Bits(|a, b| a ^ b), 2..=usize::MAX),
            "lshift" => (Self::Bits(|a, b| a.unbounded_shl(b.min(64) as u32)), 2..=2),
            "rshift" => (Self::Bits(|a, b| a.unbounded_shr(b.min(64) as u32)), 2..=2),
            "rand" => (Self::Rand, 0..=0),
            "srand" => (Self::Srand, 0..=1),
            "strtonum" => (Self::Strtonum, 1..=1),
            "asort" => (Self::Sort { keys: false }, 1..=3),
            "asorti" => (Self::Sort { keys: true }, 1..=3),
            "system" => (Self::System, 1..=1),
            "close" => (Self::Close, 1..=1),
            "fflush" => (Self::Fflush, 0..=1),
            "systime" => (Self::Systime, 0..=0),
            "strftime" => (Self::Strftime, 0..=3),
            "mktime" => (Self::Mktime, 1..=2),
            "typeof" => (Self::Typeof, 1..=1),
            "isarray" => (Self::Isarray, 1..=1),
            _ => return None,
        })
    }

    /// The positions of the arguments that are arrays.
    pub(super) fn arrays(self) -> &'static [usize] {
        match self {
            Self::Split | Self::Patsplit => &[1, 3],
            Self::Match => &[2],
            Self::Sort { .. } => &[0, 1],
            _ => &[],
        }
    }
}
