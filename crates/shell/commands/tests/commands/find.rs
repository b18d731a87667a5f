//! `find` and `xargs`. Expected values are those of GNU findutils.

use crate::support::check;

#[test]
fn tests_files() {
    check(
        r"mkdir -p a/b; echo x > a/f; : > a/b/g; ln -s f a/l; find a -type f -size -1 -o -type l | sort; find a -mindepth 1 -maxdepth 1 ! -name 'b' -printf '%f %y %l\n' | sort",
        "a/b/g\na/l\nf f \nl l f\n",
        0,
    );
    check(
        "mkdir -p a/b; : > a/b/c; find a -depth; find a -name b -prune -o -print; find a -regex '.*/[bc]+' -perm -644 -mmin -5",
        "a/b/c\na/b\na\na\na/b\na/b/c\n",
        0,
    );
    check(
        r"mkdir a; : > a/x; find a -type f -exec echo '<{}>' \; -execdir echo {} +; find a -delete; ls; find missing",
        "<a/x>\n./x\n",
        1,
    );
    check(r"find . -nope; echo $?; find . -name; echo $?; find . \( -true", "1\n1\n", 1);
}

#[test]
fn xargs_builds_commands() {
    check(
        r"seq 5 | xargs -n2; printf 'a b\nc\n' | xargs -L1 echo :; printf ' a b\n' | xargs -I% echo [%]; printf a,b | xargs -d, -n1",
        "1 2\n3 4\n5\n: a b\n: c\n[a b]\na\nb\n",
        0,
    );
    check(
        "xargs echo x < /dev/null; xargs -r echo x < /dev/null; seq 4 | xargs -P2 -n1 echo | sort; seq 50000 | xargs echo | wc -l",
        "x\n1\n2\n3\n4\n3\n",
        0,
    );
    check(
        r#"echo a | xargs false; echo $?; echo a | xargs nope; echo $?; echo a | xargs sh -c 'exit 255'; echo $?; echo "'" | xargs"#,
        "123\n127\n124\n",
        1,
    );
}
