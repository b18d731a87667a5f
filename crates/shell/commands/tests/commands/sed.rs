//! `sed`. Expected values are those of GNU sed.

use crate::support::check;

#[test]
fn addresses() {
    check("seq 10 | sed -n '2,4p;8,~5p;0~3='", "2\n3\n3\n4\n6\n8\n9\n9\n10\n", 0);
    check("seq 6 | sed -n '/2/,+1p;5,2p;$!d;p'", "2\n3\n5\n6\n", 0);
    check(r"seq 5 | sed '0,/1/d;2,3c\X'", "X\n4\n5\n", 0);
    check(r"seq 4 | sed '2!{s/$/!/}'; seq 3 | sed -n '\,2,Ip'", "1!\n2\n3!\n4!\n2\n", 0);
    check("seq 2 > a; seq 2 > b; sed -n '$=' a b; sed -sn '$=;1F' a b; sed p missing", "4\na\n2\nb\n2\n", 2);
}

#[test]
fn substitutes() {
    check(
        "echo baaac | sed 's/a*/x/g'; echo abc | sed 's/b*/x/2'; echo aaaa | sed 's/a/b/3g'",
        "xbxcx\naxc\naabb\n",
        0,
    );
    check(r"echo 'foo bar' | sed -E 's/(\w+) (\w+)/\u\2 \U\1\E!\n&\&/'", "Bar FOO!\nfoo bar&\n", 0);
    check(r"echo a/b | sed 's/[/]/|/;s|a\|b|X|'; echo a.b | sed 's.a\.b.X.'", "X\nX\n", 0);
    check(r"printf 'a\nb\n' | sed 'N;s/^/>/Mg;y/ab\n/AB,/'", ">A,>B\n", 0);
    check(r"echo 'echo hi' | sed e; echo x | sed 's/x/\1/'", "hi\n", 1);
}

#[test]
fn each_separate_file_starts_afresh() {
    let files = r"printf 'a\nb\n' > f; printf 'c\nd\n' > g; seq 4 > r";
    check(&format!(r"{files}; sed -i 'H;$!d;x;s/\n/,/g' f g; cat f g"), ",a,b\n,c,d\n", 0);
    check(&format!("{files}; sed -s x f g; sed x f g"), "\na\n\nc\n\na\nb\nc\n", 0);
    check(&format!("{files}; sed -i '1R r' f g; cat f g"), "a\n1\nb\nc\n1\nd\n", 0);
    check(&format!("{files}; seq 4 | sed -s '1R /dev/stdin' f g"), "a\n1\nb\nc\n2\nd\n", 0);
}

#[test]
fn a_missing_last_newline_moves_with_its_text() {
    check(r"printf 'a\nb' | sed '1!G;h;$!d'", "b\na\n", 0);
    check(r"printf 'a\nb' | sed 'H;$!d;x'", "\na\nb", 0);
    check(r"printf 'a\nb' | sed '$G'", "a\nb\n\n", 0);
}

#[test]
fn edits_the_spaces() {
    check(
        r"seq 4 | sed -n '1!G;h;$p'; seq 3 | sed '$!N;P;D'; seq 3 | sed 'N;s/\n/-/'",
        "4\n3\n2\n1\n1\n2\n3\n1-2\n3\n",
        0,
    );
    check(
        r"printf 'a\nb' | sed p; echo; printf a | sed 'a b'; printf 'a\nb' | sed '1i\  c'",
        "a\na\nb\nb\na\nb\n  c\na\nb",
        0,
    );
    check("seq 3 | sed '2q5'", "1\n2\n", 5);
    check(
        r"seq 3 | sed -e '/2/{a\' -e x -e 'd}'; seq 3 | sed 's/2/x/;T;s/$/!/'; printf 'a\tb\001é\n' | sed -n l",
        "1\nx\n3\n1\nx!\n3\na\\tb\\001\\303\\251$\n",
        0,
    );
    check("seq 2 > f; seq 3 | sed 'R f'; echo a | sed -n 'w /dev/stdout'", "1\n1\n2\n2\n3\na\n", 0);
}

#[test]
fn edits_in_place() {
    check(
        "seq 3 > f; chmod 750 f; sed -i.bak 2d f; cat f f.bak; stat -c %a f; ls -A",
        "1\n3\n1\n2\n3\n750\nf\nf.bak\n",
        0,
    );
    check("echo a > f; sed -i 's/a/b/;bnowhere' f; cat f", "a\n", 0);
}
