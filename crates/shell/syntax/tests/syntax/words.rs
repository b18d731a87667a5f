use strands_shell_syntax::{Argument, CommandKind, Expr, Part, Word, parse_arithmetic};

use crate::{brief, commands};

fn word(text: &str) -> Word {
    let CommandKind::Simple { arguments, .. } = commands(&format!(": {text}")).remove(0).kind else {
        panic!()
    };
    let [_, Argument::Word(word)] = &arguments[..] else { panic!("not one word: {arguments:?}") };
    word.clone()
}

#[track_caller]
fn check(text: &str, parts: &str) {
    assert_eq!(brief(&word(text)), format!("[{parts}]"), "{text}");
}

#[track_caller]
fn check_operator(text: &str, operator: &str) {
    let [Part::Parameter(parameter)] = &word(text).parts[..] else { panic!("not a parameter: {text}") };
    assert_eq!(brief(parameter.operator.as_ref().unwrap()), operator, "{text}");
}

#[test]
fn quotes_are_removed_and_escapes_decoded() {
    for (text, plain) in [
        (r#"a'b c'"d e"\ f"#, &b"ab cd e f"[..]),
        (r#""\$ \a \" \\ '""#, br#"$ \a " \ '"#),
        ("r\\\nm", b"rm"),
        ("'a\\\nb'", b"a\\\nb"),
        (r"$'\x72\155\t\u00e9\cA\'\q\xff'", b"rm\t\xc3\xa9\x01'\\q\xff"),
        (r"$'a\0b'c", b"ac"),
        (r#"$"a"$"#, b"a$"),
        ("a#b", b"a#b"),
        ("''", b""),
    ] {
        assert_eq!(word(text).text().unwrap(), plain, "{text}");
    }
}

#[test]
fn parameters_keep_their_name_subscript_and_indirection() {
    check("$a.$10", r#"Parameter({ "a" }), Literal("."), Parameter({ "1" }), Literal("0")"#);
    check("${10}${#}${!}", r##"Parameter({ "10" }), Parameter({ "#" }), Parameter({ "!" })"##);
    check("${!a}", r#"Parameter({ "a", indirect: true })"#);
    check("\"${a[@]}\"", r#"DoubleQuoted([Parameter({ "a", subscript: Some(Each) })])"#);
}

#[test]
fn every_parameter_operator_is_recognised() {
    check_operator("${#a[1]}", "Length");
    check_operator("${##}", "Length");
    check_operator("${!a[@]}", "Keys");
    check_operator("${!a*}", "Names { joined: true }");
    check_operator("${a:-x y}", r#"Fallback { kind: Default, colon: true, word: [Literal("x y")] }"#);
    check_operator("${#-1}", r#"Fallback { kind: Default, colon: false, word: [Literal("1")] }"#);
    check_operator("${a+'}'}", r#"Fallback { kind: Alternative, colon: false, word: [Quoted("}")] }"#);
    check_operator("${a##*/}", r#"RemovePrefix { longest: true, pattern: [Literal("*/")] }"#);
    check_operator("${a%.*}", r#"RemoveSuffix { longest: false, pattern: [Literal(".*")] }"#);
    check_operator(
        "${a////_}",
        r#"Replace { anchor: All, pattern: [Literal("/")], replacement: [Literal("_")] }"#,
    );
    check_operator("${a/#x}", r#"Replace { anchor: Start, pattern: [Literal("x")], replacement: [] }"#);
    check_operator("${a^^}", "Case { case: Upper, all: true, pattern: [] }");
    check_operator("${a@Q}", "Transform('Q')");
    check_operator(
        "${a:$i?1:2}",
        r#"Slice { offset: Arithmetic { text: [Parameter({ "i" }), Quoted("?1:2")], parsed: None, template: Some(Conditional([Hole(0), Number(1), Number(2)])) }, length: None }"#,
    );
}

#[test]
fn a_bad_substitution_is_kept_for_expansion_time() {
    for text in ["${a b}", "${}", "${#a-1}", "${a@Z}", "${a:}", "${a[]}"] {
        let [Part::Invalid(error)] = &word(text).parts[..] else { panic!("{text}") };
        assert_eq!(error.to_string(), format!("line 1: {text}: bad substitution"));
    }
}

#[test]
fn tildes_count_only_where_bash_expands_them() {
    check("~/a~", r#"Tilde(""), Literal("/a~")"#);
    check("~root", r#"Tilde("root")"#);
    check("~'x'", r#"Literal("~"), Quoted("x")"#);
    check("a:~", r#"Literal("a:~")"#);
    check("P=~:~/x", r#"Literal("P="), Tilde(""), Literal(":"), Tilde(""), Literal("/x")"#);
    let expanded = Word::from_expanded([Part::Literal("~".into()), Part::Literal("root/x".into())]);
    assert_eq!(brief(&expanded), r#"[Tilde("root"), Literal("/x")]"#);
}

#[test]
fn braces_expand_only_with_a_comma_or_a_range() {
    check(
        "a{,{x,$y}}",
        r#"Literal("a"), Alternatives([[], [Alternatives([[Literal("x")], [Parameter({ "y" })]])]])"#,
    );
    check("{x}{a,}", r#"Literal("{x}"), Alternatives([[Literal("a")], []])"#);
    check("{a}x,}", r#"Alternatives([[Literal("a}x")], []])"#);
    check("{08..1..-2}", "Sequence(Sequence { first: 8, last: 1, step: 2, width: 2, letters: false })");
    check("{a..c}", "Sequence(Sequence { first: 97, last: 99, step: 1, width: 0, letters: true })");
    for text in ["{}", "{a,b", "{1..a}", "{a\\,b}", "'{a,b}'", "{},a}"] {
        assert!(word(text).text().is_some(), "{text}");
    }
}

/// Writes an expression with every operation in parentheses.
fn grouped(expression: &Expr) -> String {
    match expression {
        Expr::Number(value) => value.to_string(),
        Expr::Hole(index) => format!("${index}"),
        Expr::Variable(variable) => {
            let index = variable
                .subscript
                .iter()
                .map(|index| format!("[{}]", grouped(index.parsed.as_ref().unwrap())));
            variable.name.escape_ascii().to_string() + &index.collect::<String>()
        }
        Expr::Unary(sign, inner) => format!("({sign:?} {})", grouped(inner)),
        Expr::Chain(first, rest) => rest
            .iter()
            .fold(grouped(first), |left, (sign, right)| format!("({left} {sign:?} {})", grouped(right))),
        Expr::Conditional(parts) => format!("(if {})", parts.each_ref().map(grouped).join(" ")),
        Expr::Assign(to, sign, value) => format!("({} {sign:?}= {})", to.name.escape_ascii(), grouped(value)),
        Expr::Increment { variable, by, postfix } => {
            format!("({} {by} {postfix})", variable.name.escape_ascii())
        }
    }
}

#[test]
fn arithmetic_follows_the_precedence_of_c() {
    for (text, expected) in [
        (" ", "0"),
        ("1 - 2 - 3 * 4", "((1 Subtract 2) Subtract (3 Multiply 4))"),
        ("-2 ** 3 ** 2", "((Minus 2) Power (3 Power 2))"),
        ("a || b && c == 1 << 2", "(a Or (b And (c Equal (1 ShiftLeft 2))))"),
        ("a = b <<= 1, (c)", "((a None= (b Some(ShiftLeft)= 1)) Comma c)"),
        ("a ? 1 : b ? 2 : 3", "(if a 1 (if b 2 3))"),
        ("a++ + --b - --1", "(((a 1 true) Add (b -1 false)) Subtract (Minus (Minus 1)))"),
        ("a[i + 1]", "a[(i Add 1)]"),
        ("0xfF + 010 + 2#11 + 64#_", "(((255 Add 8) Add 3) Add 63)"),
    ] {
        assert_eq!(grouped(&parse_arithmetic(text).unwrap()), expected, "{text}");
    }
    for (text, token) in
        [("1 +", ""), ("08", "08"), ("1 = 2", "= 2"), ("1.5", ".5"), ("(1", ""), ("65#1", "65#1")]
    {
        let expected = format!("line 1: syntax error in expression (error token is \"{token}\")");
        assert_eq!(parse_arithmetic(text).unwrap_err().to_string(), expected);
    }
}
