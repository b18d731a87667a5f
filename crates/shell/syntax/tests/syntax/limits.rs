use proptest::prelude::*;
use strands_shell_syntax::{ErrorKind, Parser, parse, parse_arithmetic, walk};

fn nest(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn runaway_nesting_names_the_limit() {
    for (open, close) in [
        ("(", ")"),
        ("( ", " )"),
        ("$(", ")"),
        ("\"$(", ")\""),
        ("<(", ")"),
        ("${a:-", "}"),
        ("${a[", "]}"),
        ("$((", "))"),
        ("$[", "]"),
        ("{ ", "; }"),
        ("{a,", "}"),
        ("f() { ", "; }"),
        ("a=($(", "))"),
        ("coproc a $(", ")"),
        ("if ", "; then :; fi"),
        ("case a in a) ", ";; esac"),
    ] {
        let error = parse(nest(open, "a", close, 50_000)).unwrap_err();
        assert_eq!(error.to_string(), "line 1: nesting exceeds the limit of 64 levels", "{open}");
        assert!(parse(nest(open, "a", close, 20)).is_ok(), "{open}");
    }
    for (open, close) in [("! ", ""), ("( ", " )")] {
        assert_eq!(
            parse(format!("[[ {} ]]", nest(open, "a", close, 50_000))).unwrap_err().kind,
            ErrorKind::TooDeep
        );
    }
    for (open, close) in [("(", ")"), ("!", ""), ("a=", ""), ("1**", ""), ("1?1:", ""), ("a[", "]")] {
        assert_eq!(
            parse_arithmetic(nest(open, "1", close, 50_000)).unwrap_err().kind,
            ErrorKind::TooDeep,
            "{open}"
        );
    }
}

#[test]
fn guessing_wrong_at_every_level_is_cut_short() {
    for (open, close) in [("$((", ") )"), ("declare a[$(", ")]"), ("coproc $(", ")")] {
        assert_eq!(parse(nest(open, "a", close, 30)).unwrap_err().kind, ErrorKind::TooAmbiguous, "{open}");
    }
}

#[test]
fn long_chains_add_no_depth() {
    for (start, link, end) in [
        ("a", " && a", ""),
        ("a", " | a", ""),
        ("a", "\\\na", ""),
        ("a{", "}", ""),
        ("", "{", ""),
        ("((1", " + 1", "))"),
        ("[[ a", " || a", " ]]"),
        ("if a; then a", "; elif a; then a", "; fi"),
    ] {
        assert!(parse(format!("{start}{}{end}", link.repeat(50_000))).is_ok(), "{link}");
    }
}

const FRAGMENTS: &str = "a 1 é = += - ! # ~ , .. : / % @ * ? ' \" ` \\ $ $' ${ $( $(( $[ ( ) (( )) { } [ ] [[ ]] =~ == < > << <<- \
    <<< <( >& &> | & && ; ;; if then fi for in do done case esac function coproc time declare";

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_input_panics(
        pieces in prop::collection::vec(
            prop_oneof![
                10 => prop::sample::select(FRAGMENTS.split(' ').collect::<Vec<_>>()).prop_map(Vec::from),
                4 => prop::sample::select(&[" ", "\n", "\t", "\\\n"][..]).prop_map(Vec::from),
                1 => any::<u8>().prop_map(|byte| vec![byte]),
            ],
            0..24,
        ),
        (extglob, partial) in any::<(bool, bool)>(),
    ) {
        let source = pieces.concat();
        let last_line = source.iter().filter(|&&byte| byte == b'\n').count() + 1;
        parse_arithmetic(source.clone()).ok();
        let mut parser = Parser::new(source);
        (parser.extglob, parser.partial) = (extglob, partial);
        for command in parser {
            match command {
                Ok(list) => walk(&list, &mut |_| {}),
                Err(error) => prop_assert!((1..=last_line).contains(&(error.line as usize))),
            }
        }
    }
}
