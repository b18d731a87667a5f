//! Patterns for commands, and the plain scripts that an allow rule can vouch for.

use strands_shell_syntax::{Argument, CommandKind, Node, Part, Word, parse, walk};

use super::inspect::{Invocation, UNKNOWN, program_name};
use super::rule::Wildcard;

/// The words of a command. A lone `*` stands for any number of words.
pub(super) struct CommandPattern(Vec<Wildcard>);

/// A word of a plain command, or `None` if it expands to file names or to several words.
pub(super) type PlainWord = Option<String>;

/// The commands of a script that holds nothing else: no substitution, redirection, assignment, definition
/// or control flow. Only then do the words show all that will happen.
pub(super) fn plain_commands(script: &str) -> Option<Vec<Vec<PlainWord>>> {
    let commands = plain_words(script)?;
    let plain = |word: &Word| {
        let text = String::from_utf8(word.text()?.into_owned()).ok();
        text.filter(|_| !word.parts.iter().any(|part| matches!(part, Part::Literal(text) if is_glob(text))))
    };
    Some(commands.iter().map(|words| words.iter().map(plain).collect()).collect())
}

fn plain_words(script: &str) -> Option<Vec<Vec<Word>>> {
    // Shells differ on these, so the one that runs the script might split it elsewhere.
    let is_odd = |c: char| c.is_control() && c != '\n' && c != '\t';
    if script.contains(is_odd) || script.contains("$'") {
        return None;
    }
    let (mut commands, mut plain) = (Vec::new(), true);
    walk(&parse(script.to_owned()).ok()?, &mut |node| match node {
        Node::Command(command) => {
            plain &= command.redirects.is_empty();
            match &command.kind {
                CommandKind::Simple { assignments, arguments } if assignments.is_empty() => {
                    let word = |argument: &Argument| match argument {
                        Argument::Word(word) => Some(word.clone()),
                        Argument::Assignment(_) => None,
                    };
                    commands.push(arguments.iter().map(word).collect::<Option<Vec<_>>>());
                }
                CommandKind::Group(_) | CommandKind::Subshell(_) => {}
                _ => plain = false,
            }
        }
        Node::Part(Part::Literal(_) | Part::Quoted(_) | Part::DoubleQuoted(_) | Part::Tilde(_))
        | Node::Part(Part::Alternatives(_) | Part::Sequence(_))
        | Node::Word(_) => {}
        Node::Part(_) => plain = false,
    });
    (plain && !commands.is_empty()).then(|| commands.into_iter().collect())?
}

/// Whether unquoted text would be matched against file names.
pub(super) fn is_glob(text: &[u8]) -> bool {
    text != b"[" && text.iter().any(|byte| b"*?[".contains(byte))
}

impl CommandPattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let words = plain_words(text).and_then(|commands| <[_; 1]>::try_from(commands).ok());
        let words = words.and_then(|[words]| words.iter().map(word_pattern).collect::<Option<Vec<_>>>());
        match words {
            Some(words) if words.first().is_some_and(|program| !program.is_star()) => Ok(Self(words)),
            Some(_) => Err("must start with a program's name".into()),
            None => Err("must be one command, without operators, redirections, variables or braces".into()),
        }
    }

    /// Whether these are exactly the pattern's words.
    pub(super) fn allows(&self, words: &[PlainWord]) -> bool {
        let fits =
            |pattern: &Wildcard, word: &PlainWord| word.as_ref().is_some_and(|word| pattern.matches(word));
        let (mut at_pattern, mut at_word, mut last_star) = (0, 0, None);
        while let Some(word) = words.get(at_word) {
            match (self.0.get(at_pattern), last_star) {
                (Some(star), _) if star.is_star() => {
                    at_pattern += 1;
                    last_star = Some((at_pattern, at_word));
                }
                (Some(pattern), _) if fits(pattern, word) => {
                    (at_pattern, at_word) = (at_pattern + 1, at_word + 1)
                }
                (_, Some((after, taken))) => {
                    (at_pattern, at_word) = (after, taken + 1);
                    last_star = Some((after, at_word));
                }
                _ => return false,
            }
        }
        self.0[at_pattern..].iter().all(Wildcard::is_star)
    }

    /// Whether the invocation runs the pattern's program with its options, wherever they stand, and with
    /// its other words in order.
    pub(super) fn denies(&self, invocation: &Invocation) -> bool {
        let Some((program, wanted)) = self.0.split_first() else { return false };
        let program = Wildcard::new(&program_name(&program.0.join("*")));
        invocation.commands().any(|(name, arguments)| {
            let mut options = wanted.iter().filter(|word| is_option(&word.0[0]));
            program.matches(&program_name(name))
                && options.all(|option| has_option(arguments, option))
                && has_operands(arguments, wanted)
        })
    }
}

fn word_pattern(word: &Word) -> Option<Wildcard> {
    let mut pieces = vec![String::new()];
    for part in &word.parts {
        let text = match part {
            Part::Tilde(user) => [b"~", &user[..]].concat(),
            _ => Word { parts: vec![part.clone()], ..Word::default() }.text()?.into_owned(),
        };
        for c in String::from_utf8_lossy(&text).chars() {
            match (c, part) {
                ('*', Part::Literal(_)) => pieces.push(String::new()),
                _ => pieces.last_mut()?.push(c),
            }
        }
    }
    Some(Wildcard(pieces))
}

pub(super) fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with(['-', '+'])
}

/// Finds `-rf` in `-fr` and in `-r -f`, and `--force` in `--force=yes`.
fn has_option(arguments: &[String], option: &Wildcard) -> bool {
    fn letters(word: &str) -> Option<&str> {
        word.strip_prefix('-').filter(|letters| letters.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    }
    let is_it = |word: &String| option.matches(word) || word.split('=').next() == option.literal();
    let is_given =
        |letter| arguments.iter().filter_map(|word| letters(word)).any(|given| given.contains(letter));
    arguments.iter().any(is_it)
        || option.literal().and_then(letters).is_some_and(|all| all.chars().all(is_given))
}

fn has_operands(mut arguments: &[String], wanted: &[Wildcard]) -> bool {
    let mut operands = wanted.iter().filter(|word| !is_option(&word.0[0])).peekable();
    let is_name = |word: &&Wildcard| {
        word.literal().is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-'))
    };
    // A subcommand follows only options and their values: `git -C dir push` is one, `git stash push` is not.
    if let Some(subcommand) = operands.next_if(is_name) {
        let is_skipped = |at: usize| is_option(&arguments[at]) || at > 0 && is_option(&arguments[at - 1]);
        let latest = (0..arguments.len()).find(|&at| !is_skipped(at));
        let may_be = |at: usize| {
            subcommand.matches(&arguments[at]) || Some(at) == latest && arguments[at].contains(UNKNOWN)
        };
        match (0..latest.map_or(arguments.len(), |latest| latest + 1)).find(|&at| may_be(at)) {
            Some(at) => arguments = &arguments[at + 1..],
            None => return false,
        }
    }
    let mut given = arguments.iter();
    operands.filter(|word| !word.is_star()).all(|operand| given.any(|word| operand.matches(word)))
}
