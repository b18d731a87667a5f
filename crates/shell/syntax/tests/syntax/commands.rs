use std::path::Path;
use std::process::Stdio;

use strands_shell_syntax::{CaseEnd, CommandKind, Parser, Target, parse};

use crate::{brief, commands};

/// Compares the simple commands of a script, as written.
#[track_caller]
fn check(script: &str, expected: &[&str]) {
    let simple =
        commands(script).into_iter().filter(|command| matches!(command.kind, CommandKind::Simple { .. }));
    assert_eq!(simple.map(|command| command.source).collect::<Vec<_>>(), expected, "{script}");
}

fn outermost(script: &str) -> String {
    brief(&commands(script)[0].kind)
}

#[test]
fn every_compound_command_holds_its_commands() {
    check("a && b || ! c | d |& e & f; g # h", &["a", "b", "c", "d", "e", "f", "g"]);
    check("if a; then b; elif c\nthen d; else e; fi", &["a", "b", "c", "d", "e"]);
    check("while a; do b; done; until (c) do { d; } done", &["a", "b", "c", "d"]);
    check("for x in do done; do a; done; for x do b; done; select x\n{ c; }", &["a", "b", "c"]);
    check("for ((i = 0; i < $(a); i++)) do b; done; for ((;;)); { c; }", &["a", "b", "c"]);
    check("f() { a; }; function g { b; }; function h() (c); function i (d)", &["a", "b", "c", "d"]);
    check("coproc a b; coproc name { c; }; time -p d | time e; time; !", &["a b", "c", "d", "time e"]);
    check("echo if then }; x=1 if", &["echo if then }", "x=1 if"]);
    check("i\\\nf a &\\\n& b; then c; fi", &["a", "b", "c"]);
}

#[test]
fn commands_are_found_inside_every_kind_of_word() {
    for script in [
        ": $(x)",
        ": \"`x`\"",
        ": <(x)",
        ": a>(x)",
        ": ${a:-$(x)}",
        ": ${a:-<(x)}",
        ": \"${a:-'$(x)'}\"",
        ": ${a/b/`x`}",
        ": ${a[$(x)]}",
        ": ${a:1:$(x)}",
        ": $(( '$(x)' )) ",
        ": $[$(x)]",
        ": $((x) )",
        ": {a,$(x)}",
        ": $(case a in a) x;; esac)",
        ": $(x # )\n)",
        ": >$(x)",
        ": <<E\n'$(x)'\nE",
        "a[$(x)]=1",
        "declare a=([1]=$(x))",
    ] {
        check(
            script,
            &[script.lines().next().filter(|_| script.contains("<<")).unwrap_or(script).trim(), "x"],
        );
    }
    check("[[ a =~ (b|$(x)) ]]; case $(y) in $(z)) esac", &["x", "y", "z"]);
    check(r": `a \`b\``", &[r": `a \`b\``", "a `b`", "b"]);
    check(": '$(x)' \\$y <<'E'\n$(x)\nE", &[": '$(x)' \\$y <<'E'"]);
}

#[test]
fn double_parentheses_are_arithmetic_only_if_they_close_together() {
    check("((a)); ((b) ); ((c); (d))", &["b", "c", "d"]);
    check("(( a <<2 ))\nb", &["b"]);
}

#[test]
fn assignments_are_told_from_arguments() {
    let kinds = |script| {
        let CommandKind::Simple { assignments, arguments } = commands(script).remove(0).kind else {
            panic!()
        };
        let arguments = arguments.iter().map(|argument| brief(argument).remove(0));
        "=".repeat(assignments.len()) + &arguments.collect::<String>()
    };
    assert_eq!(kinds("a=1 b+=(x [2]=y\n z) c[1 + 1]= >f d e=1"), "===WW");
    assert_eq!(kinds("local -a a=(1) b[1]=2 c 'd'=1"), "WWAAWW");
    assert_eq!(kinds("eval a=1 b=(1)"), "WWA");
    assert_eq!(kinds("a[1 ; 2]x y"), "WW");
    assert_eq!(kinds("1a=2"), "W");
}

#[test]
fn case_arms_keep_their_terminators() {
    let script = "case x in (a|b) ;; c) :;& esac2) :;;& *) :\nesac";
    let CommandKind::Case { arms, .. } = commands(script).remove(0).kind else { panic!() };
    let arms: Vec<_> = arms.iter().map(|arm| (arm.patterns.len(), arm.body.len(), arm.end)).collect();
    let expected =
        [(2, 0, CaseEnd::Stop), (1, 1, CaseEnd::FallThrough), (1, 1, CaseEnd::Resume), (1, 1, CaseEnd::Stop)];
    assert_eq!(arms, expected);
}

#[test]
fn conditions_group_and_binds_tighter_than_or() {
    assert_eq!(
        outermost("[[ a || ! -f x &&\n ( c<d ) ]]"),
        r#"Condition(Any([Unary('n', [Literal("a")]), All([Not(Unary('f', [Literal("x")])), "#.to_owned()
            + r#"Binary([Literal("c")], SortsBefore, [Literal("d")])])]))"#
    );
    assert_eq!(
        outermost("[[ a == @(x|y z) ]]"),
        r#"Condition(Binary([Literal("a")], Matches, [Literal("@"), Literal("("), Literal("x|y z"), Literal(")")]))"#
    );
}

#[test]
fn redirections_keep_their_descriptor_and_operator() {
    let command = commands("2>a x 3 <c >>d &>e {v}<>f 4>&- <&-y >|g <<<h |& :").remove(0);
    let redirects = command.redirects.iter().map(|redirect| {
        let target = brief(&redirect.target).replace("([Literal(", " ").replace(")])", "");
        format!("{} {target}", brief(&redirect.descriptor))
    });
    assert_eq!(
        redirects.collect::<Vec<_>>(),
        [
            r#"Some(Number(2)) Write "a""#,
            r#"None Read "c""#,
            r#"None Append "d""#,
            r#"None WriteBoth "e""#,
            r#"Some(Variable("v")) ReadWrite "f""#,
            r#"Some(Number(4)) DuplicateOutput "-""#,
            r#"None DuplicateInput "-""#,
            r#"None Clobber "g""#,
            r#"None HereString "h""#,
            r#"Some(Number(2)) DuplicateOutput "1""#,
        ]
    );
}

#[test]
fn here_documents_end_where_bash_ends_them() {
    let bodies = |script| -> Vec<String> {
        let redirects = commands(script).into_iter().flat_map(|command| command.redirects);
        let documents = redirects.filter(|redirect| matches!(redirect.target, Target::HereDocument(_)));
        documents
            .map(|document| String::from_utf8(document.target.word().text().unwrap().into()).unwrap())
            .collect()
    };
    assert_eq!(bodies("a <<A <<-'B' | b <<C\n\\$1 \"\nA\n\t$2\\\n\tB\nC\n"), ["$1 \"\n", "$2\\\n", ""]);
    assert_eq!(bodies("a <<E\nx\\\nE\n E\nE\\\n\nb"), ["xE\n E\n"]);
    assert_eq!(bodies("a <<E $(b\n)\nx\nE"), ["x\n"]);
    assert_eq!(bodies("x=$(a <<E\n)\nE)"), [")\n"]);
    assert_eq!(bodies("a <<$E\nto the end"), ["to the end\n"]);
}

#[test]
fn commands_know_their_line() {
    let lines: Vec<_> =
        commands("a\n\n{ b <<E\n$(c)\nE\n d \\\n `e`; }").iter().map(|command| command.line).collect();
    assert_eq!(lines, [1, 3, 3, 4, 6, 7]);
}

#[test]
fn a_command_can_change_how_the_next_is_parsed() {
    let mut parser = Parser::new("a; b\n\n!(c)\n!(c)\nfi\nd");
    assert_eq!(parser.next().unwrap().unwrap().len(), 2);
    assert!(parser.next().unwrap().unwrap()[0].first.negated);
    parser.extglob = true;
    assert_eq!(parser.next().unwrap().unwrap()[0].first.commands[0].source, "!(c)");
    assert_eq!(
        parser.next().unwrap().unwrap_err().to_string(),
        "line 5: syntax error near unexpected token `fi'"
    );
    assert_eq!(parser.next(), None);
}

#[test]
fn incomplete_input_is_told_from_wrong_input() {
    let is_incomplete = |script: &'static str| {
        let mut parser = Parser::new(script);
        parser.partial = true;
        parser.find_map(Result::err).expect(script).is_incomplete()
    };
    for script in [
        "a |",
        "a &&\n",
        "'a",
        "\"a",
        "`a",
        "$(a",
        "${a",
        "$((1",
        "(a",
        "{ a; ",
        "if a; then b",
        "for a in",
        "f()",
        "case a in b)",
        "[[ a",
        "a=(1",
        "a <<E\nb\n",
        "a <<E",
        "a \\\n",
    ] {
        assert!(is_incomplete(script), "{script}");
    }
    for script in [
        ")",
        "a;;",
        "a & ;",
        "| a",
        "a >\n",
        "{ }",
        "()",
        "if a; fi",
        "a (b)",
        "f() a",
        "[[ a b ]]",
        "[[ -f ]]",
        "a | ! b",
        "echo a=(1)",
        "echo @(a)",
        "{ a; } b",
        "for ((1)); do a; done",
        "$(if)",
    ] {
        assert!(!is_incomplete(script), "{script}");
    }
}

/// `STRANDS_SHELL_CASES` names a directory of `.jsonl` files whose lines have a `script`.
#[test]
fn recorded_scripts_parse_exactly_if_bash_parses_them() {
    let beside_the_repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/shell-cases");
    let directory = std::env::var_os("STRANDS_SHELL_CASES").map_or(beside_the_repository, Into::into);
    let mut differences = Vec::new();
    for file in ["language.jsonl", "agent.jsonl"] {
        let Ok(cases) = std::fs::read_to_string(directory.join(file)) else {
            return println!("skipped: no {file} in {}", directory.display());
        };
        for case in cases.lines() {
            let case: serde_json::Value = serde_json::from_str(case).unwrap();
            let script = case["script"].as_str().unwrap();
            let mut bash = std::process::Command::new("bash");
            let Ok(status) = bash.args(["-nc", "--", script]).stderr(Stdio::null()).status() else {
                return println!("skipped: bash is not installed");
            };
            let ours = parse(script.to_owned());
            if ours.is_ok() != status.success() {
                differences.push(format!("{}: {:?}\n{script}", case["id"], ours.err()));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
