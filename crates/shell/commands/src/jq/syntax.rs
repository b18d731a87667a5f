//! jaq's parser, with limits and with `?//`.

use std::collections::VecDeque;

use jaq_core::load::lex::{Lexer, StrPart, Tok, Token};
use jaq_core::load::parse::{self, Parser};
use strands_shell_kit::{Result, fail};

/// jaq's lexer and parser recurse without a limit of their own. These keep them within the stack.
const MAX_BRACKETS: usize = 1024;
const MAX_WEIGHT: usize = 8192;

/// The first item of an array pattern that stands for alternatives. No real variable has this name.
pub(super) const ALTERNATIVES: &str = "?//";

pub(super) fn parse<'s, T: Default>(
    text: &'s str,
    part: impl for<'t> FnOnce(&mut Parser<'s, 't>) -> parse::Result<'s, 't, T>,
) -> Result<T> {
    let syntax_error = |expected: &str, found: &str| {
        let found: String = found.chars().take(30).collect();
        let found = if found.is_empty() { "the end".to_owned() } else { format!("`{found}`") };
        fail!("syntax error: expected {expected}, but found {found}")
    };
    if memchr::memchr3_iter(b'(', b'[', b'{', text.as_bytes()).count() > MAX_BRACKETS {
        fail!("the program has more than {MAX_BRACKETS} brackets; pass data with --argjson or --slurpfile");
    }
    let mut tokens = match Lexer::new(text).lex() {
        Ok(tokens) if tokens.is_empty() => return Ok(T::default()),
        Ok(tokens) => tokens,
        Err(errors) => return syntax_error(errors[0].0.as_str(), errors[0].1),
    };
    if weight(&tokens) > MAX_WEIGHT {
        fail!("the program is nested too deeply");
    }
    gather_alternatives(&mut tokens);
    Parser::new(&tokens)
        .parse(part)
        .or_else(|errors| syntax_error(errors[0].0.as_str(), errors[0].1.map_or("", |it| it.0)))
}

/// jaq cannot parse `as A ?// B`, so that becomes `as [?//, A, B]`.
fn gather_alternatives<'s>(tokens: &mut Vec<Token<&'s str>>) {
    let (mut rest, mut gathered) = (VecDeque::from(std::mem::take(tokens)), Vec::<Token<&'s str>>::new());
    let is_operator = |rest: &VecDeque<Token<&str>>| rest.len() > 2 && rest[0].0 == "?" && rest[1].0 == "//";
    while let Some(mut token) = rest.pop_front() {
        if gathered.last().is_some_and(|last| last.0 == "as") && is_operator(&rest) {
            let mut items = vec![Token(ALTERNATIVES, Tok::Var), Token(",", Tok::Sym), token];
            while is_operator(&rest) {
                items.push(Token(",", Tok::Sym));
                items.extend(rest.drain(..3).next_back());
            }
            items.push(Token("]", Tok::Sym));
            token = Token("[]", Tok::Block(items));
        }
        gather_inside(&mut token);
        gathered.push(token);
    }
    *tokens = gathered;
}

fn gather_inside(token: &mut Token<&str>) {
    match &mut token.1 {
        Tok::Block(tokens) => gather_alternatives(tokens),
        Tok::Str(parts) => parts.iter_mut().for_each(|part| {
            if let StrPart::Term(inside) = part {
                gather_inside(inside)
            }
        }),
        _ => {}
    }
}

/// A bound on the stack that parsing takes.
fn weight(tokens: &[Token<&str>]) -> usize {
    let own = |token: &Token<&str>| match token.0 {
        "if" | "elif" | "try" | "def" | "label" | "reduce" | "foreach" | "as" | "-" => 16,
        "," => 1,
        _ if let Tok::Str(parts) = &token.1 => {
            parts.iter().filter(|it| matches!(it, StrPart::Term(_))).count()
        }
        _ => 2 * usize::from(!matches!(token.1, Tok::Num)),
    };
    let inside = |token: &Token<&str>| match &token.1 {
        Tok::Block(tokens) => weight(tokens),
        Tok::Str(parts) => parts
            .iter()
            .map(|it| if let StrPart::Term(it) = it { weight(std::slice::from_ref(it)) } else { 0 })
            .max()
            .unwrap_or(0),
        _ => 0,
    };
    32 + tokens.iter().map(own).sum::<usize>() + tokens.iter().map(inside).max().unwrap_or(0)
}
