//! `diff`, `cmp` and `patch`. Expected values are GNU's.

use crate::support::check;

#[test]
fn diff_prints_each_format() {
    check(
        "seq 12 > a; seq 12 | sed '2d;6s/$/x/;$a z' > b; diff a b; diff -U1 -L a -L b a b; diff -C1 -L a -L b a b; diff -y -W 30 a b",
        "2d1\n< 2\n6c5\n< 6\n---\n> 6x\n12a12\n> z\n--- a\n+++ b\n@@ -1,3 +1,2 @@\n 1\n-2\n 3\n@@ -5,3 +4,3 @@\n 5\n-6\n+6x\n 7\n@@ -12 +11,2 @@\n 12\n+z\n*** a\n--- b\n***************\n*** 1,3 ****\n  1\n- 2\n  3\n--- 1,2 ----\n***************\n*** 5,7 ****\n  5\n! 6\n  7\n--- 4,6 ----\n  5\n! 6x\n  7\n***************\n*** 12 ****\n--- 11,12 ----\n  12\n+ z\n1\t\t1\n2\t      <\n3\t\t3\n4\t\t4\n5\t\t5\n6\t      |\t6x\n7\t\t7\n8\t\t8\n9\t\t9\n10\t\t10\n11\t\t11\n12\t\t12\n\t      >\tz\n",
        1,
    );
    check(
        r"printf 'a\nb' > a; printf 'a\nb\n' > b; diff a b; diff -q a b; diff -b a b; diff -s a a",
        "2c2\n< b\n\\ No newline at end of file\n---\n> b\nFiles a and b differ\nFiles a and a are identical\n",
        0,
    );
    check(
        r"printf 'f {\n}\n\nh {\n}\n' > a; printf 'f {\n}\n\ng {\n}\n\nh {\n}\n' > b; diff -up -L a -L b a b",
        "--- a\n+++ b\n@@ -1,5 +1,8 @@\n f {\n }\n \n+g {\n+}\n+\n h {\n }\n",
        1,
    );
    check(
        r"printf 'A  b\n\n' > a; printf 'a b\n' > b; diff -ibB a b; echo $?; diff --old-line-format= --new-line-format='+%L' --unchanged-line-format= a b",
        "0\n+a b\n",
        1,
    );
    check(
        r"mkdir -p a/d b/d; echo 1 > a/d/f; echo 2 > b/d/f; echo x > a/only; printf '\0' > a/z; echo > b/z; diff a b; diff -r -x z a b; diff -rqN a b",
        "Common subdirectories: a/d and b/d\nOnly in a: only\nBinary files a/z and b/z differ\ndiff -r -x z a/d/f b/d/f\n1c1\n< 1\n---\n> 2\nOnly in a: only\nFiles a/d/f and b/d/f differ\nFiles a/only and b/only differ\nFiles a/z and b/z differ\n",
        1,
    );
}

#[test]
fn cmp_finds_bytes() {
    check(
        r"printf 'a\nbc' > a; printf 'a\nxy' > b; cmp a b; cmp -l a b; cmp -b a b; cmp -n2 a b; echo $?; printf a | cmp - a",
        "a b differ: byte 3, line 2\n3 142 170\n4 143 171\na b differ: byte 3, line 2 is 142 b 170 x\n0\n",
        1,
    );
}

#[test]
fn patch_applies_hunks() {
    check(
        "seq 20 > a; sed '3d;15s/$/x/' a > b; for f in -u -c --normal; do cp a c; diff $f a b | patch c; cmp b c; done",
        "patching file c\npatching file c\npatching file c\n",
        0,
    );
    check(
        "seq 20 > a; sed '10s/$/x/' a > b; diff -u a b > p; { echo 0; sed '7s/$/!/' a; } > c; patch c p; grep x c; ls",
        "patching file c\nHunk #1 succeeded at 8 with fuzz 1 (offset 1 line).\n10x\na\nb\nc\nc.orig\np\n",
        0,
    );
    check(
        "seq 9 > a; sed 5d a > b; diff -u a b > p; patch -N b p; echo $?; seq 20 29 > c; patch c p; tail -n +3 c.rej",
        "patching file b\nReversed (or previously applied) patch detected!  Skipping patch.\n1 out of 1 hunk ignored -- saving rejects to file b.rej\n1\npatching file c\nHunk #1 FAILED at 2.\n1 out of 1 hunk FAILED -- saving rejects to file c.rej\n@@ -2,7 +2,6 @@\n 2\n 3\n 4\n-5\n 6\n 7\n 8\n",
        0,
    );
    check(
        r"echo a > o; printf 'diff --git a/o b/d/n\nrename from o\nrename to d/n\n' | patch -p1; printf -- '--- a/d/n\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n' | patch -p1; ls",
        "patching file d/n (renamed from o)\npatching file d/n\n",
        0,
    );
    check(r"printf a > a; printf 'a\nb' > b; diff -u a b | patch -s a; cat a; echo junk | patch", "a\nb", 2);
}

#[test]
fn patch_is_safer_than_gnus() {
    let patch = |body: &str| {
        format!(r"printf 'a\r\nb\r\n' > f; printf -- '--- f\n+++ f\n{body}' | patch -s; echo $?; cat f")
    };
    check(&patch(r"@@ -1,2 +1,2 @@\n a\n-b\n+c\n"), "0\na\r\nc\r\n", 0);
    check(&patch(r"@@ -1,2 +1,2 @@\n a\n-b\n+c\n+d\n"), "2\na\r\nb\r\n", 0);
    check(r"printf -- '--- /dev/null\n+++ ../x\n@@ -0,0 +1 @@\n+a\n' | patch -p0 >&2; ls ../x", "", 2);
}

#[test]
fn diff_with_group_formats() {
    check(
        r"printf '1\n2\n3\n4\n' >a; printf '1\nx\n3\n' >b; diff --changed-group-format='%>' --unchanged-group-format= a b; diff --old-group-format='-%<' --new-line-format='+%L' a b",
        "x\n1\n-2\n+x\n3\n-4\n",
        1,
    );
}
