//! `grep` and `rg`. Expected values are those of GNU grep and ripgrep.

use crate::support::check;

#[test]
fn grep_selects_and_counts() {
    check("seq 12 | grep -n -C1 -e '^3' -e 10", "2-2\n3:3\n4-4\n--\n9-9\n10:10\n11-11\n", 0);
    check("seq 12 | grep -vc 1; seq 3 | grep -q 9", "8\n", 1);
    check("seq 20 | grep -m2 -A1 1", "1\n2\n--\n10\n11\n", 0);
    check("seq 9 | grep -B2 -n '[48]'", "2-2\n3-3\n4:4\n--\n6-6\n7-7\n8:8\n", 0);
    check(r"printf 'foo bar\nfoobar\nbar_ bar\n' | grep -ow bar", "bar\nbar\n", 0);
    check(r"printf 'a\nab\nb\n' | grep -Fx -e a -e b", "a\nb\n", 0);
    check(
        r"printf 'a+b\naab\n' | grep 'a+b'; printf 'a+b\naab\n' | egrep 'a+b'; echo a.c | fgrep -c .",
        "a+b\naab\n1\n",
        0,
    );
    check(r"printf 'abcd\n' | grep -obE 'a|ab|d'", "0:ab\n3:d\n", 0);
    check(r"printf 'aa\nab\nbb\n' | grep -e '\(a\)\1' -e '\(b\)\1'", "aa\nbb\n", 0);
    check(r"printf 'a\nb c\n' | grep -P 'a\sb|b\sc'; echo id=42 | grep -oP '(?<==)\d+'", "b c\n42\n", 0);
    check(
        r"printf 'a\n\nb' | grep -c ''; printf 'a\n\nb' | grep -n '^$'; printf 'a\nb' | grep -v a",
        "3\n2:\nb\n",
        0,
    );
    check("echo x | grep -f /dev/null; echo $?; echo É | grep -i é", "1\nÉ\n", 0);
    check(r"printf 'a\0b\n' | grep a; printf 'a\0b\n' | grep -c a; printf 'a\0b\n' | grep -I a", "1\n", 1);
    check(
        "echo abc | grep --color=always -n b",
        "\x1b[32m\x1b[K1\x1b[m\x1b[K\x1b[36m\x1b[K:\x1b[m\x1b[Ka\x1b[01;31m\x1b[Kb\x1b[m\x1b[Kc\n",
        0,
    );
    check(
        r"seq 100000 | grep -B1 -n '^\(23697\|99999\)$'",
        "23696-23696\n23697:23697\n--\n99998-99998\n99999:99999\n",
        0,
    );
    check("seq 3 > f; { grep -m1 1; cat; } < f", "1\n2\n3\n", 0);
}

#[test]
fn grep_walks_directories() {
    check(
        "mkdir -p d/e; echo x > d/a.c; echo x > d/e/b.h; grep -r x d --include='*.h'; grep -rl x --exclude-dir=e",
        "d/e/b.h:x\nd/a.c\n",
        0,
    );
    check(
        "echo x > a; echo y > b; grep -L x a b; grep -c x a b; grep -h x a b missing",
        "b\na:1\nb:0\nx\n",
        2,
    );
    check(r"mkdir d; grep x d; echo $?; grep --nope x; echo $?; grep '\(' /dev/null", "2\n2\n", 2);
}

#[test]
fn rg_follows_ignore_rules() {
    check(
        r"mkdir -p .git src/gen; echo x | tee src/a.rs src/gen/b.rs c.log keep.log .h >/dev/null; printf '*.log\n!keep.log\n/src/gen\n' > .gitignore; rg --files --sort path; rg -l x --sort path -uu .; cd src; rg -c x",
        "keep.log\nsrc/a.rs\n./.h\n./c.log\n./keep.log\n./src/a.rs\n./src/gen/b.rs\na.rs:1\n",
        0,
    );
    check(
        "mkdir -p a/b; echo x | tee a/1.py a/b/2.ts 3.md >/dev/null; rg --files --sort path -g '*.{py,md}'; rg --files -g 'a/**/*.ts'; rg --files --sort path -Tpy; rg --files --max-depth 1",
        "3.md\na/1.py\na/b/2.ts\n3.md\na/b/2.ts\n3.md\n",
        0,
    );
}

#[test]
fn rg_formats_matches() {
    check(
        r"printf 'a1 a2\nb\n' > f; rg --vimgrep 'a\d' f; rg --count-matches a f; rg -r '<$1>' 'a(\d)' f; rg --column 2 f",
        "f:1:1:a1 a2\nf:1:4:a1 a2\n2\n<1> <2>\n1:5:a1 a2\n",
        0,
    );
    check(
        r"printf 'a\nb\nc\n' > f; rg -nU 'a\nb' f; rg --passthru -n b f; rg -H --heading -n c f; rg 'a\nb' f",
        "1:a\n2:b\n1-a\n2:b\n3-c\nf\n3:c\n",
        2,
    );
    check("echo Foo | rg -S foo; echo foo | rg -S Foo", "Foo\n", 1);
}

#[test]
fn grep_looks_around() {
    let input = r"printf 'a=1;\na=\n2;\nb=3\n'";
    check(&format!(r"{input} | grep -noP 'a=\s*\K\d'"), "1:1\n", 0);
    check(&format!(r"{input} | grep -noP '(?<==)\d(?=;)|^b'"), "1:1\n4:b\n", 0);
    check(&format!(r"{input} | grep -noP '\d(?=;)'"), "1:1\n3:2\n", 0);
    check(&format!(r"{input} | grep -cP '(?<!=)\d'"), "1\n", 0);
}

#[test]
fn look_around_at_the_ends_of_a_pattern() {
    check(
        r"echo 'a=1 bb=22 é=3' | grep -oP '[a-z]=\K\d+'; echo 'k:  v, k: w' | grep -oP 'k:\s*\K\w(?=,|$)'",
        "1\n22\nv\nw\n",
        0,
    );
    check(
        r"echo aaaa | grep -obP '(?<=a)a'; echo 'x1ms 2ms' | grep -oP '(?<=x|\s)\d(?=ms)'; echo ab ab | grep -oP '(a)\K(b)'",
        "1:a\n2:a\n3:a\n1\n2\nb\nb\n",
        0,
    );
    check(
        r"echo 'ab cd' | grep -oP 'a|c\Kd'; echo 'ab c' | grep -oP 'c|a(?=b)'; echo Ab AB | grep -oP '(?i)a\Kb'; echo 'a\Kb' | grep -oP 'a\\Kb'",
        "a\nd\na\nc\nb\nB\na\\Kb\n",
        0,
    );
    check(
        r"echo 'ab ac' | grep -oP '(a(?=b))'; echo 'ab ac' | grep -oP 'a(?=b)|c'; echo ab | grep -oP '(?<=(a))b(?=$)'",
        "a\na\nc\nb\n",
        0,
    );
}

#[test]
fn perl_patterns_are_in_pcre_s_dialect() {
    check(r"printf 'a\0\nb\t\nc\n' | grep -acP '\0|\011'", "2\n", 0);
    check(
        r"printf 'a \tf<[&]\n' >f; grep -oP 'a\h+\K\H' f; grep -oP '\<[^[]*[[&&]+[]]' f; grep -oP '\Q[&]\E$' f; grep -oP '[[:alpha:]\h]+' f",
        "f\n<[&]\n[&]\na \tf\n",
        0,
    );
}

#[test]
fn rg_prints_json() {
    check(
        r#"printf 'a "x" x\nb\n\377x\n' >f; echo no >g; rg --json -A1 --sort path x f g | sed -E 's/"elapsed[a-z_]*":\{[^}]*\},?//g; /summary/d'"#,
        "{\"type\":\"begin\",\"data\":{\"path\":{\"text\":\"f\"}}}\n{\"type\":\"match\",\"data\":{\"path\":{\"text\":\"f\"},\"lines\":{\"text\":\"a \\\"x\\\" x\\n\"},\"line_number\":1,\"absolute_offset\":0,\"submatches\":[{\"match\":{\"text\":\"x\"},\"start\":3,\"end\":4},{\"match\":{\"text\":\"x\"},\"start\":6,\"end\":7}]}}\n{\"type\":\"context\",\"data\":{\"path\":{\"text\":\"f\"},\"lines\":{\"text\":\"b\\n\"},\"line_number\":2,\"absolute_offset\":8,\"submatches\":[]}}\n{\"type\":\"match\",\"data\":{\"path\":{\"text\":\"f\"},\"lines\":{\"bytes\":\"/3gK\"},\"line_number\":3,\"absolute_offset\":10,\"submatches\":[{\"match\":{\"text\":\"x\"},\"start\":1,\"end\":2}]}}\n{\"type\":\"end\",\"data\":{\"path\":{\"text\":\"f\"},\"binary_offset\":null,\"stats\":{\"searches\":1,\"searches_with_match\":1,\"bytes_searched\":13,\"bytes_printed\":543,\"matched_lines\":2,\"matches\":3}}}\n",
        0,
    );
    check(
        r#"printf 'x\ny\nz\n' >f; rg --json -U 'x\ny' f | grep '"match"'; rg --json -vN y f | grep '"match"'; rg --json x f | jq -c '.data.stats | select(.) | [.matches, .matched_lines, .searches_with_match]'; rg --json -c x f"#,
        "{\"type\":\"match\",\"data\":{\"path\":{\"text\":\"f\"},\"lines\":{\"text\":\"x\\ny\\n\"},\"line_number\":1,\"absolute_offset\":0,\"submatches\":[{\"match\":{\"text\":\"x\\ny\"},\"start\":0,\"end\":3}]}}\n{\"type\":\"match\",\"data\":{\"path\":{\"text\":\"f\"},\"lines\":{\"text\":\"x\\n\"},\"line_number\":null,\"absolute_offset\":0,\"submatches\":[]}}\n{\"type\":\"match\",\"data\":{\"path\":{\"text\":\"f\"},\"lines\":{\"text\":\"z\\n\"},\"line_number\":null,\"absolute_offset\":4,\"submatches\":[]}}\n[1,1,1]\n[1,1,1]\n",
        2,
    );
}

#[test]
fn rg_s_rarer_options() {
    check(
        r"printf 'x x\r\nlong line x\n' >f; rg --stats x f | head -n 7; rg --crlf -c 'x$' f | tr -d '\r'; rg -M 6 --max-columns-preview line f",
        "x x\r\nlong line x\n\n3 matches\n2 matched lines\n1 files contained matches\n1 files searched\n2\nlong l [... omitted end of long line]\n",
        0,
    );
    check(
        r"mkdir d; printf 'a\né\n' >d/f; rg -nA1 --field-match-separator '|' --field-context-separator + --path-separator : a d; rg --no-unicode -c '^..$' d",
        "d:f|1|a\nd:f+2+é\nd/f:1\n",
        0,
    );
}
