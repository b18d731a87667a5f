//! Generated scripts, compared with the installed bash. They use only builtins, loop over short lists and
//! write only to their own directory. `SHELL_SEEDS=N` tries more of them.

use std::process::Command;

use fastrand::Rng;
use strands_shell::Shell;

/// Each rule is a name and its alternatives. `«name»` applies a rule. The first alternative never recurses.
const GRAMMAR: &[(&str, &[&str])] = &[
    ("v", &["a", "b", "c"]),
    ("digit", &["0", "1", "2", "3", "7"]),
    (
        "text",
        &["x", "ab", "a.b.c", "'a b'", "''", "' x  y '", "é", "a:b::c", "'*'", "$'t\\tu'", "\\\\", "A-z"],
    ),
    ("pattern", &["a", "*.", ".*", "?", "[a-c]", "[!a]", "*b*", "\"$«v»\"", "' '", "*", "[[:upper:]]"]),
    (
        "number",
        &[
            "«digit»",
            "n",
            "$n",
            "${#«v»}",
            "$#",
            "(«number»)",
            "«number» + «number»",
            "«number» * «number»",
            "- «number»",
            "«number» - «number»",
            "«number» % 5",
            "«number» < «number»",
            "«number» && «number»",
            "«number» ^ «number»",
            "(«number» ? «number» : «number»)",
            "(n += «digit»)",
            "(n++)",
        ],
    ),
    (
        "expansion",
        &[
            "${«v»}",
            "$1",
            "$@",
            "$*",
            "${l[@]}",
            "${l[*]}",
            "${l[«digit»]}",
            "${#l[@]}",
            "${!l[@]}",
            "${«v»:-«text»}",
            "${«v»+«text»}",
            "${«v»#«pattern»}",
            "${«v»##«pattern»}",
            "${«v»%«pattern»}",
            "${«v»%%«pattern»}",
            "${«v»/«pattern»/_}",
            "${«v»//«pattern»/[&]}",
            "${«v»:«digit»:«digit»}",
            "${«v»: -«digit»}",
            "${«v»^^}",
            "${«v»@Q}",
            "${l[@]:«digit»:2}",
            "$(( «number» ))",
            "$(show «word»)",
            "$?",
        ],
    ),
    (
        "word",
        &[
            "«text»",
            "«expansion»",
            "\"«expansion»\"",
            "«text»\"«expansion»\"",
            "«expansion»«text»",
            "{«text»,y}z",
        ],
    ),
    (
        "test",
        &[
            "true",
            "false",
            "[[ $«v» == «pattern» ]]",
            "[ \"$«v»\" = «text» ]",
            "(( «number» ))",
            "[[ -v «v» ]]",
            "[[ $«v» =~ ^(a|ab)(.*)$ ]]",
            "! «test»",
            "«test» && «test»",
            "«test» || «test»",
        ],
    ),
    (
        "command",
        &[
            "show «word»",
            "show «word» «word»",
            "«v»=«text»\"«expansion»\"",
            "«v»+=«text»",
            "unset «v»",
            "l=(«word» «word»)",
            "l+=(«word»)",
            "l[«digit»]=«text»",
            "unset 'l[«digit»]'",
            "set -- «word» «word»",
            "shift",
            "declare -p l",
            "IFS=' :'",
            "unset IFS",
            "read -r a b <<< «text»",
            "IFS=: read a c <<< «text»",
            "«test»",
            "if «test»; then «command»; else «command»; fi",
            "for «v» in «text» «text»; do «command»; done",
            "case $«v» in «pattern») «command»;; *) «command»;; esac",
            "( «command»; «command» )",
            "( set -e; «command»; «command»; show end )",
            "{ «command»; } > f; show \"$(<f)\"",
            "{ «command»; } | while read -r x; do show \"$x\"; done",
            "«command»; «command»",
        ],
    ),
];

#[test]
fn generated_scripts_behave_as_in_bash() {
    let version =
        Command::new("bash").args(["-c", "echo $BASH_VERSION; LC_ALL=C.UTF-8; x=é; echo ${#x}"]).output();
    if !version.is_ok_and(|it| it.stdout.starts_with(b"5.2") && it.stdout.ends_with(b"\n1\n")) {
        return eprintln!("notice: skipped, as bash 5.2 with the C.UTF-8 locale is not installed");
    }
    let mut differences = Vec::new();
    for seed in 0..std::env::var("SHELL_SEEDS").map_or(100, |count| count.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let mut script =
            String::from("show() { printf '<%s>' \"$@\"; echo; }; n=1 a=a.b b='b a' l=(p 'q r')\n");
        (0..6).for_each(|_| script += &generate("«command»\n", 6, &mut rng));
        let directory = tempfile::tempdir().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &script]).current_dir(&directory).env_clear().env("LC_ALL", "C.UTF-8");
        let ((stdout, _, status), ours) = (crate::converse(&mut bash, b""), Shell::in_memory().run(&script));
        if (&*ours.stdout_text(), Some(ours.status)) != (&stdout, status) {
            differences.push(format!(
                "seed {seed}:\n{script}bash {status:?} {stdout:?}\nours {} {:?}",
                ours.status,
                ours.stdout_text()
            ));
        }
    }
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(8)].join("\n\n")
    );
}

fn generate(template: &str, depth: usize, rng: &mut Rng) -> String {
    let pieces = template.split(['«', '»']).enumerate().map(|(index, piece)| {
        let Some((_, choices)) = GRAMMAR.iter().find(|rule| index % 2 == 1 && rule.0 == piece) else {
            return piece.to_owned();
        };
        generate(
            choices[if depth == 0 { 0 } else { rng.usize(..choices.len()) }],
            depth.saturating_sub(1),
            rng,
        )
    });
    pieces.collect()
}
